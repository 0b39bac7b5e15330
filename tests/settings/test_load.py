import pytest

from psirag_ops import InputError
from psirag_ops.settings.load import load_settings


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "corpus.toml").write_text(text, encoding=encoding)
        return path

    return write


def test_flags_beat_the_environment_which_beats_the_file(config, monkeypatch):
    path = config('name = "file"\n[embed]\nmodel = "file"\nquery_prompt = "q: "\n[chunk]\nmax_tokens = 64')
    monkeypatch.setenv("PSIRAG_EMBED_MODEL", "environment")
    monkeypatch.setenv("PSIRAG_CHUNK_MAX_TOKENS", "128")
    monkeypatch.setenv("PSIRAG_READ_EXCLUDE", '["*.log"]')
    settings = load_settings(path, embed={"model": "flag"}, name=None)
    assert (settings.embed.model, settings.chunk.max_tokens, settings.name) == ("flag", 128, "file")
    assert (settings.embed.query_prompt, settings.read.exclude) == ("q: ", ("*.log",))


def test_paths_in_a_file_start_from_its_folder(config, tmp_path):
    settings = load_settings(config('source = "../docs"\nindex = "s3://bucket/idx"', encoding="utf-8-sig"))
    assert (settings.source, settings.index) == (str(tmp_path.parent / "docs"), "s3://bucket/idx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tree]\nmax_childs = 3", "tree.max_childs: unknown key"),
        ("sorce = 'x'", "sorce: unknown key"),
        ("[chunk]\nmax_tokens = 1", "chunk.max_tokens"),
        ("postgres = 'postgresql://u:hunter2@db/x'", "go together"),
        ("source = ", "cannot read the settings file"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is(config, text, message):
    with pytest.raises(InputError, match=message) as caught:
        load_settings(config(text))
    assert "hunter2" not in str(caught.value)


def test_a_misspelt_variable_of_a_section_is_an_error(monkeypatch):
    monkeypatch.setenv("PSIRAG_LLM_ULR", "http://localhost/v1")
    with pytest.raises(InputError, match=r"llm\.ulr: unknown key"):
        load_settings()
