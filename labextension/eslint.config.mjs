import hooks from 'eslint-plugin-react-hooks';
import typescript from 'typescript-eslint';

export default typescript.config(typescript.configs.recommendedTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  plugins: { hooks },
  rules: {
    'hooks/rules-of-hooks': 'error',
    'hooks/exhaustive-deps': 'error',
    // Text from files and models must never become HTML.
    'no-restricted-syntax': ['error', "JSXIdentifier[name='dangerouslySetInnerHTML']", "Identifier[name='innerHTML']"]
  }
});
