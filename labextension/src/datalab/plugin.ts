import { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { IDocumentManager } from '@jupyterlab/docmanager';
import { ILauncher } from '@jupyterlab/launcher';

import { CATEGORY, CommandIDs } from '../commands';
import { datalabIcon } from '../icons';
import { IMaestro, Maestro } from '../model';
import { reporting } from '../ui';
import { OPEN_RUN } from './kernel';

const SOURCE = '%load_ext jupyter_maestro\n%maestro datalab';

/** The Data lab is a widget, so the launcher makes a notebook of one cell, and runs it. */
async function openNotebook({ app, projects, project }: Maestro, documents: IDocumentManager): Promise<void> {
  const { contents, kernelspecs } = app.serviceManager;
  const folder = projects.find(({ name }) => name === project)?.folder ?? '';
  const cell = { id: 'datalab', cell_type: 'code', source: SOURCE, metadata: {}, outputs: [], execution_count: null };
  const content = { cells: [cell], metadata: {}, nbformat: 4, nbformat_minor: 5 };
  const taken = ((await contents.get(folder)).content as { name: string }[]).map(({ name }) => name);
  let name = 'Data lab.ipynb';
  for (let number = 2; taken.includes(name); number++) {
    name = `Data lab ${number}.ipynb`;
  }
  const { path } = await contents.save(PathExt.join(folder, name), { type: 'notebook', format: 'json', content });
  const notebook = documents.open(path, 'Notebook', { name: kernelspecs.specs?.default });
  if (notebook) {
    await Promise.all([notebook.revealed, notebook.context.sessionContext.ready]);
    app.shell.activateById(notebook.id);
    await app.commands.execute('notebook:run-all-cells');
  }
}

export const datalabPlugin: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-maestro:datalab',
  description: 'Opens the Data lab from the launcher.',
  autoStart: true,
  requires: [IMaestro, IDocumentManager],
  optional: [ICommandPalette, ILauncher],
  activate: (
    app,
    maestro: Maestro,
    documents: IDocumentManager,
    palette: ICommandPalette | null,
    launcher: ILauncher | null
  ) => {
    const { trans } = maestro;
    const command = CommandIDs.openDatalab;
    app.commands.addCommand(command, {
      label: trans.__('Data Lab'),
      caption: trans.__('Run, curate and export trajectories'),
      icon: datalabIcon,
      isEnabled: () => maestro.project !== null,
      execute: () => reporting(trans.__('The Data lab did not open'), openNotebook(maestro, documents))
    });
    palette?.addItem({ command, category: CATEGORY });
    launcher?.add({ command, category: CATEGORY, rank: 0 });
    document.addEventListener(OPEN_RUN, event => {
      event.preventDefault();
      void app.commands.execute(CommandIDs.openRun, { run: (event as CustomEvent<string>).detail });
    });
  }
};
