"""Small indexes, built by the real pipeline."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest

EXAMPLE_CORPUS = Path(__file__).parents[2] / "examples" / "corpus"

TOPICS = [
    "pump valve seal pressure leak gasket pipe flow",
    "invoice budget payment audit ledger refund tax cost",
    "server outage latency database backup network cache deploy",
    "orchard harvest apple soil rain seed tractor barn",
    "violin concert melody choir rhythm piano stage opera",
]


def sample_documents(count, seed=0):
    """Distinct short records on five topics. Record `d7` alone holds the word `code7x`."""
    rng = random.Random(seed)
    records = []
    for number in range(count):
        words = TOPICS[number % len(TOPICS)].split()
        first, second = (" ".join(rng.choices(words, k=5)) for _ in range(2))
        text = f"The {first} has code{number}x. Then {second} followed."
        records.append({"id": f"d{number}", "text": text})
    return records


def psirag(*words):
    """What a command prints with `--json`. It runs in this process, and raises what it would report."""
    from typer.testing import CliRunner

    from psirag_ops.cli import app

    return json.loads(CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False).stdout)


@dataclass
class Corpus:
    """A JSON Lines source and its index's folder."""

    root: Path
    defaults: dict = field(default_factory=dict)
    report: object = None

    @property
    def source(self):
        return self.root / "source.jsonl"

    @property
    def folder(self):
        return self.root / "index"

    def write(self, documents):
        """`documents` is a list of records, or a dict from id to text."""
        if isinstance(documents, dict):
            documents = [{"id": name, "text": text} for name, text in documents.items()]
        self.source.write_text("".join(json.dumps(record) + "\n" for record in documents))

    def settings(self, **changes):
        """A whole definition, as from a settings file."""
        from psirag_ops.settings.load import given_settings, validated

        places = {"source": str(self.source), "index": str(self.folder)}
        return validated(given_settings(**(places | self.defaults | changes)), whole=True)

    def refresh(self, documents=None, *, confirmed=False, **changes):
        from psirag_ops.pipeline.refresh import refresh
        from psirag_ops.progress import Progress

        if documents is not None:
            self.write(documents)
        self.report = refresh(self.settings(**changes), Progress(quiet=True), confirmed=confirmed)
        return self.report

    def open(self, **changes):
        """The servers if the settings name them, and otherwise the folder."""
        from psirag_ops import Index

        return Index.from_settings(self.settings(**changes))

    def nodes(self, **changes):
        from psirag_ops.store.scope import OPERATOR

        with self.open(**changes) as index, index.store.view(OPERATOR) as view:
            return list(view.scan())


@pytest.fixture(scope="session")
def build(tmp_path_factory, tiny_encoder):
    """`build(documents, **settings)` gives a `Corpus`, indexed unless `documents` is None."""

    def build(documents=None, **settings):
        corpus = Corpus(tmp_path_factory.mktemp("corpus"), {"embed": {"model": tiny_encoder}} | settings)
        if documents is not None:
            corpus.refresh(documents, confirmed=not documents)
        return corpus

    return build


@pytest.fixture(scope="session")
def example_index(build):
    """The folder of examples/corpus indexed with the default encoder. Tests must not change it."""
    corpus = build(source=str(EXAMPLE_CORPUS), embed={})
    corpus.refresh()
    return corpus.folder


@pytest.fixture
def arrow_checks(monkeypatch):
    """Checks run as in a plain install, without Great Expectations: for tests that refresh many times."""
    monkeypatch.setattr("psirag_ops.checks.gx.installed", lambda: False)
