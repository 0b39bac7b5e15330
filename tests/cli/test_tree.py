import json

import pytest
from typer.testing import CliRunner

from psirag_ops.cli import app
from psirag_ops.errors import InputError
from tests.support.corpus import sample_documents

EVERYTHING = ("--depth", "20", "--width", "1000")


@pytest.fixture(scope="module")
def corpus(build):
    secret = {"id": "plan", "text": "The zebrafish pump valve seal is secret.", "readers": ["board"]}
    noisy = {"id": "noisy", "title": "[bold]\x1b[2J", "text": "A pump \x1b]0;x\x07 with [red]markup[/red]."}
    return build([*sample_documents(60), secret, noisy])


def tree(corpus, *arguments):
    result = CliRunner().invoke(
        app, ["tree", "--index", str(corpus.folder), *arguments], catch_exceptions=False
    )
    assert result.exit_code == 0
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def flat(outline):
    return [one for node in outline["nodes"] for one in (node, *flat(node["outline"]))]


def test_the_outline_is_cut_to_size(corpus):
    first = tree(corpus, "--as", "board", "--json")["outline"]["nodes"][0]
    lines = tree(corpus, "--as", "board", "--depth", "1", "--width", "1").splitlines()
    assert lines[0].startswith(f"{first['id'][:8]} {first['size']} chunks  {first['keywords'][0]}")
    assert lines[2].endswith(f"… {len(first['children']) - 1} more")
    assert any(line.startswith("62 chunks under") for line in lines[-2:])


def test_a_reader_of_everything_gets_every_chunk_once(corpus):
    shown = tree(corpus, "--as", "board", "--json", *EVERYTHING)
    chunks = [node.id for node in corpus.nodes() if not node.layer]
    assert sorted(node["id"] for node in flat(shown["outline"]) if not node["layer"]) == chunks
    assert sum(shown["layers"]) == len(corpus.nodes())


def test_what_is_hidden_is_neither_shown_nor_counted_and_hides_nothing_else(corpus):
    shown = tree(corpus, "--json", *EVERYTHING)
    nodes = flat(shown["outline"])
    assert "zebrafish" not in json.dumps(shown) + tree(corpus, *EVERYTHING)
    assert shown["layers"][0] == sum(node["layer"] == 0 for node in nodes) == 61
    statistics = tree(corpus, "--stats", "--json")
    assert (
        sum(layer["nodes"] for layer in statistics["layers"])
        == sum(shown["layers"])
        < len(corpus.nodes()) - 1
    )
    assert statistics["roots"] > 1


@pytest.mark.parametrize("length", [8, 32])
def test_a_node_is_found_by_its_id_only_by_its_readers(corpus, length):
    nodes = corpus.nodes()
    secret = next(node for node in nodes if node.layer == 0 and "zebrafish" in node.text)
    parent = next(node for node in nodes if secret.id in node.children)
    shown = tree(corpus, "--as", "board", "--node", secret.id[:length], "--json")["node"]
    assert (shown["id"], shown["parents"]) == (secret.id, [parent.id])
    assert "in plan, characters 0-40" in tree(corpus, "--as", "board", "--node", secret.id[:length])
    assert secret.id[:8] in tree(corpus, "--as", "board", "--node", parent.id[:length], *EVERYTHING)
    for missing in (secret.id, parent.id, "f" * 32, "no such id"):
        with pytest.raises(InputError, match="no node that you may read"):
            tree(corpus, "--node", missing[:length])


def test_statistics_describe_each_layer(corpus):
    lowest = [node for node in corpus.nodes() if node.layer == 1]
    layer = tree(corpus, "--as", "board", "--stats", "--json")["layers"][-2]
    assert layer["most_children"] == max(len(node.children) for node in lowest)
    assert layer["mean_chunks"] == 62 / len(lowest)
    assert layer["writers"] == {"extractive": len(lowest)}
    assert "1 root, psi builder" in tree(corpus, "--as", "board", "--stats")


def test_document_text_cannot_drive_the_terminal(corpus):
    noisy = next(node for node in corpus.nodes() if node.layer == 0 and "markup" in node.text)
    printed = tree(corpus, *EVERYTHING) + tree(corpus, "--node", noisy.id)
    assert "[red]markup[/red]" in printed
    assert "\x1b" not in printed


def test_a_caller_who_may_read_nothing_is_told_why(build):
    corpus = build([record | {"readers": ["board"]} for record in sample_documents(3)])
    assert "--as GROUP" in tree(corpus)
    assert tree(corpus, "--stats", "--json")["layers"] == []
