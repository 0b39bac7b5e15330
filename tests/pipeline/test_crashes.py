"""Whatever happens on the way, the index is a function of the corpus, the settings and the caches."""

import errno
import itertools
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from psirag_ops import ConflictError, PsiragError
from psirag_ops.folder import Folder
from psirag_ops.pipeline.maintain import collect_garbage
from psirag_ops.pipeline.rollback import roll_back
from tests.support.corpus import sample_documents
from tests.support.scripted import HANG

pytestmark = pytest.mark.usefixtures("arrow_checks")

TEXTS = [record["text"] for record in sample_documents(40)]
TEXTS += [" ".join(TEXTS[start : start + 6]) for start in (0, 3)]  # several chunks each


class Crash(BaseException):
    pass


@contextmanager
def failing_from(step, error=Crash):
    """From its `step`-th change to any folder on, the process can change nothing, as if it were dead."""
    steps = itertools.count()

    def guard(name):
        real = getattr(Folder, name)

        def guarded(folder, *args):
            if folder.name != "lease" and next(steps) >= step:
                raise error
            return real(folder, *args)

        return guarded

    with pytest.MonkeyPatch.context() as patch:
        for name in ("writing", "remove", "clear"):
            patch.setattr(Folder, name, guard(name))
        yield


def fresh_build(build, corpus):
    """From the same caches, with no history and no neighbour lists."""
    fresh = build(**corpus.defaults)
    shutil.copy(corpus.source, fresh.source)
    shutil.copytree(
        corpus.folder,
        fresh.folder,
        ignore=shutil.ignore_patterns("runs", "live", "versions", "home", "scopes-*"),
    )
    report = fresh.refresh(confirmed=True)
    assert (report.embedded, report.abstracted) == (0, 0)
    return fresh.nodes()


def test_after_any_history_the_index_equals_a_fresh_build(build, scripted, unchecked):
    # Like a real model, it never says the same thing twice.
    server = scripted(lambda call: {"summary": f"Reply number {call.number}.", "keywords": ["some words"]})
    ids, texts = st.integers(0, 29).map("d{}".format), st.sampled_from(TEXTS)

    class History(RuleBasedStateMachine):
        @initialize(count=st.integers(0, 25))
        def start(self, count):
            self.documents = {f"d{number}": TEXTS[number] for number in range(count)}
            self.corpus = build(
                self.documents, llm=server.llm, chunk={"max_tokens": 48}, tree={"max_children": 4}
            )
            self.states = [set(self.documents)]

        @rule(
            edits=st.dictionaries(ids, st.none() | texts, min_size=1, max_size=5),
            crash=st.none() | st.integers(0, 90),
        )
        def change_and_refresh(self, edits, crash):
            self.documents = {name: text for name, text in (self.documents | edits).items() if text}
            self.states.append(set(self.documents))
            if crash is not None:
                with suppress(Crash), failing_from(crash):
                    self.corpus.refresh(self.documents, confirmed=True)
            else:
                self.refresh()

        @rule(command=st.sampled_from([roll_back, collect_garbage]), crash=st.integers(0, 30))
        def maintain(self, command, crash):
            with suppress(Crash), failing_from(crash):
                try:
                    command(self.corpus.settings())
                except PsiragError as error:
                    assert "none to roll back to" in str(error)  # noqa: PT017

        def refresh(self):
            self.corpus.refresh(self.documents, confirmed=True)
            assert self.corpus.nodes() == fresh_build(build, self.corpus)
            assert self.live_ids() == set(self.documents)

        def live_ids(self):
            return {place.document_id for node in self.corpus.nodes() for place in node.occurrences}

        @invariant()
        def readers_see_a_whole_version(self):
            assert self.live_ids() in self.states

        def teardown(self):
            if hasattr(self, "corpus") and not sys.exception():
                self.refresh()

    run_state_machine_as_test(History, settings=settings(max_examples=10, stateful_step_count=6))


def test_a_full_disk_at_any_step_leaves_a_whole_version(build):
    corpus = build(sample_documents(10))
    old = corpus.nodes()
    corpus.write(sample_documents(14))
    for step in itertools.count(0, 7):
        try:
            with failing_from(step, OSError(errno.ENOSPC, "No space left on device")):
                corpus.refresh()
            break
        except OSError:
            nodes = corpus.nodes()
            assert nodes == old or nodes == fresh_build(build, corpus)
    assert step > 30
    assert corpus.nodes() == fresh_build(build, corpus)


def test_a_damaged_version_is_written_again(build):
    corpus = build(sample_documents(10))
    nodes = corpus.nodes()
    (corpus.folder / "versions" / "1" / "vectors.npy").write_bytes(b"")
    with pytest.raises(PsiragError, match="damaged"):
        corpus.nodes()
    assert corpus.refresh().embedded == 0
    assert corpus.nodes() == nodes


@pytest.mark.slow
def test_a_killed_run_loses_only_its_calls_in_flight(build, scripted, tiny_encoder):
    stuck, revived = threading.Event(), threading.Event()

    def script(call):
        if call.number >= 20 and not revived.is_set():
            stuck.set()
            return HANG
        return None

    server, corpus = scripted(script), build(sample_documents(5))
    old = corpus.nodes()
    corpus.write(sample_documents(300))
    flags = [
        "--index",
        corpus.folder,
        "--embed-model",
        tiny_encoder,
        "--llm-url",
        server.url,
        "--llm-model",
        server.model,
    ]
    with subprocess.Popen([sys.executable, "-m", "psirag_ops", "index", corpus.source, *flags]) as process:
        try:
            assert stuck.wait(180)
            with pytest.raises(ConflictError, match="another run"):
                corpus.refresh()
            time.sleep(4)  # the "few seconds" of work that a crash may lose
        finally:
            process.kill()
    assert corpus.nodes() == old
    revived.set()
    report = corpus.refresh(llm=server.llm)
    assert report.abstracted == report.abstracts - 20
    assert report.embedded <= report.abstracts
