"""A deleted record leaves the index whatever else is wrong with its file. Whole refreshes show it."""

import json
import shutil
from unittest.mock import Mock

import pytest

from psirag_ops.errors import UnavailableError

pytestmark = pytest.mark.usefixtures("arrow_checks")

FILLER = "stuvwxyz"


@pytest.fixture
def refresh(build):
    """`refresh("a ! b")` indexes records a and b with a broken line between, and gives the live ids."""
    corpus = build()

    def refresh(lines):
        records = [json.dumps({"id": x, "text": f"Text {x}"}) if x.isalpha() else x for x in lines.split()]
        others = [json.dumps({"id": x, "text": f"Text {x}"}) for x in FILLER]
        corpus.source.write_text("".join(f"{line}\n" for line in others + records))
        corpus.refresh()
        live = {place.document_id for node in corpus.nodes() for place in node.occurrences}
        return "".join(sorted(live - set(FILLER)))

    refresh.folder = corpus.folder
    return refresh


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([("! a b c", "abc"), ("! a c", "ac")], id="the damage published nothing"),
        pytest.param([("a b c !", "abc"), ("a b !", "ab")], id="the damage is the last line"),
        pytest.param([("! b c", "abc"), ("! c", "ac"), ("c", "c")], id="it hides what left with it"),
        pytest.param(
            [("! a b c", "abc"), ("! ? b c", "abc"), ("! b c", "bc")], id="older damage hides nothing"
        ),
        pytest.param([("! a b c", "abc"), ("! ! b c", "abc"), ("! ? b c", "abc")], id="new damage still may"),
    ],
)
def test_damage_hides_only_records_that_left_when_it_came(refresh, steps):
    refresh("a b c")
    assert [(lines, refresh(lines)) for lines, _ in steps] == steps


def test_damage_that_a_failed_run_saw_is_not_new(refresh, monkeypatch):
    refresh("a b c")
    with monkeypatch.context() as patch:
        patch.setattr("psirag_ops.pipeline.chunks.chunk", Mock(side_effect=UnavailableError("an outage")))
        with pytest.raises(UnavailableError):
            refresh("! a b c d")
    assert refresh("! a c d") == "acd"


def test_damage_is_remembered_while_its_file_cannot_be_opened(refresh, monkeypatch):
    refresh("! a b c")
    with monkeypatch.context() as patch:
        patch.setattr("psirag_ops.read.tasks._Hasher._blocks", lambda *_: [PermissionError()])
        assert refresh("! a b c") == "abc"
    assert refresh("! a c") == "ac"


@pytest.mark.parametrize(("lost", "live"), [("texts-*", "abcd"), ("*", "bcd")])
def test_a_kept_record_whose_cached_text_is_lost_does_not_stop_the_run(refresh, lost, live):
    refresh("a b c")
    for cache in (refresh.folder / "cache").glob(lost):
        shutil.rmtree(cache)
    assert refresh("! b c d") == live
