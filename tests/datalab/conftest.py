import pytest

TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}> {{ m.content }} "
    "{% for c in m.tool_calls or [] %}{{ c.function.name }} {% endfor %}<end> {% endfor %}"
    "{% if add_generation_prompt %}<assistant> {% endif %}"
)
WORDS = ["?", "<system>", "<user>", "<assistant>", "<tool>", "<end>", "lookup", "shipped"]


@pytest.fixture
def tokenizer(tmp_path):
    """The folder of a real, tiny tokenizer: one token for each word."""
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=words, chat_template=TEMPLATE).save_pretrained(tmp_path / "tokenizer")
    return str(tmp_path / "tokenizer")
