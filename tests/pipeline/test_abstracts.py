import _thread
import shutil
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from psirag_ops.embed.describe import pinned_tokenizer
from psirag_ops.engine.local import LocalEngine
from psirag_ops.errors import PsiragError, RefusedError, UnavailableError
from psirag_ops.llm.errors import BudgetError
from psirag_ops.pipeline import abstracts, chunks, scan, shape
from psirag_ops.pipeline.refresh import abandon, begin
from psirag_ops.progress import Progress
from psirag_ops.store.manifest import Usage
from psirag_ops.store.nodes import abstract_text
from psirag_ops.tables import ABSTRACTS
from tests.support.corpus import sample_documents
from tests.support.scripted import HANG, Error, made_up_abstract

pytestmark = pytest.mark.usefixtures("short_waits")

DOCUMENTS = sample_documents(160)


@pytest.fixture(scope="module")
def embedded(build):
    corpus = build()
    shaped(corpus, DOCUMENTS)
    return corpus


@pytest.fixture
def corpus(build, embedded):
    """Its chunks' vectors are cached, and no abstract is."""
    fresh = build()
    shutil.copytree(embedded.folder, fresh.folder)
    return fresh


def shaped(corpus, documents=DOCUMENTS, **settings):
    """A new run, as far as its tree."""
    corpus.write(documents)
    run = begin(corpus.settings(**settings), LocalEngine(), Progress(quiet=True), run_id=uuid.uuid4().hex)
    for stage in (scan.scan, chunks.chunk, chunks.embed, shape.pairs, shape.tree):
        stage(run)
    abandon(run.settings, run.id)
    (run.folder / "usage").clear()
    return run


def written(run):
    abstracts.abstract_top(run)
    return run.folder.read_table("abstracts.parquet")


def tree(run):
    return run.folder.read_table("tree.parquet")


def cached(run):
    return sum(map(len, abstracts.abstract_cache(run).column("key")))


def paid(*servers):
    return sum(s.prompt_tokens for s in servers), sum(s.completion_tokens for s in servers)


def spent(run):
    return run.usage().prompt_tokens, run.usage().completion_tokens


def test_each_node_costs_one_call_once_whichever_url_serves_the_model(corpus, scripted, monkeypatch):
    server = scripted(latency=0.02)
    run = shaped(corpus, llm=server.llm)
    table = written(run)
    assert table.schema == ABSTRACTS
    assert table["id"] == tree(run)["id"]
    assert len(server.calls) == len(table) == run.usage().abstracted == run.usage().embedded
    assert spent(run) == paid(server)
    assert server.most_at_once > 1
    assert len(run.vectors.load(table["text_key"])) == len(table)

    server.stop()
    again = shaped(corpus, llm=(elsewhere := scripted()).llm)
    monkeypatch.setattr("psirag_ops.work.vectors.document_encoder", None)
    assert written(again) == table
    assert (again.usage(), elsewhere.calls, abstracts.shard(again, 4)) == (Usage(), [], 0)


@pytest.mark.parametrize(
    "change", [{"model": "other"}, {"instructions": "Keep dates."}, {"request": {"temperature": 0.7}}]
)
def test_what_changes_the_text_names_another_cache(corpus, scripted, change):
    run = shaped(corpus, DOCUMENTS[:3], llm=(llm := scripted().llm))

    def folder(**settings):
        return abstracts.abstract_cache(replace(run, settings=corpus.settings(**settings))).folder

    assert folder(llm=llm | change) != folder(llm=llm) == folder(llm=llm | {"concurrency": 2, "timeout": 5})
    assert folder(llm=llm, tree={"abstract_tokens": 100}) != folder(llm=llm) != folder()


@pytest.mark.parametrize("writer", ["extractive", "model"])
def test_a_change_is_predicted_costs_little_and_leaves_no_deleted_text(corpus, scripted, writer):
    server = scripted(lambda call: made_up_abstract(call, words=1000), count=lambda text: len(text) // 2)
    llm = server.llm if writer == "model" else {}
    secret = {"id": "secret", "text": "Zanzibar Quokka pump valve: the Zanzibar Quokka seal and gasket leak."}
    before = written(first := shaped(corpus, [*DOCUMENTS, secret], llm=llm))
    assert "Zanzibar" in str(before.to_pylist())

    run = shaped(corpus, llm=llm)
    estimate = abstracts.estimate(run)
    assert cached(run) == first.usage().abstracted
    assert "Zanzibar" not in str(written(run).to_pylist())
    assert 0 < estimate.abstracts == run.usage().abstracted < len(before) / 3
    assert estimate.prompt_tokens == pytest.approx(run.usage().prompt_tokens, rel=0.25)


def test_a_first_build_is_predicted_and_equal_partitions_share_their_calls(corpus, scripted):
    copies = [record | {"id": record["id"] + team, "team": team} for record in DOCUMENTS for team in "ab"]
    run = shaped(corpus, DOCUMENTS[:1])
    tokenizer = pinned_tokenizer(run.pins, run.encoder.revision)
    server = scripted(count=lambda text: len(tokenizer.encode(text)))
    run = shaped(corpus, copies, llm=server.llm, partition_by="team")
    estimate = abstracts.estimate(run)
    assert len(written(run)) > estimate.abstracts == len(server.calls)
    assert estimate.prompt_tokens == pytest.approx(server.prompt_tokens, rel=0.25)


def test_abstracts_fit_the_cap_and_the_encoder(corpus, scripted, unchecked):
    server = scripted(lambda call: {"summary": call.user * 40, "keywords": ["a"]})
    for asked, most in (40, 40), (1000, 256):
        run = shaped(corpus, DOCUMENTS[:20], llm=server.llm, tree={"abstract_tokens": asked})
        texts = [abstract_text(row["text"], row["keywords"]) for row in written(run).to_pylist()]
        tokenizer = pinned_tokenizer(run.pins, run.encoder.revision)
        assert most / 2 < max(len(tokenizer.encode(text)) for text in texts) <= most


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_a_slow_node_holds_up_only_those_above_it_and_ctrl_c_keeps_the_rest(corpus, scripted, monkeypatch):
    monkeypatch.setattr(abstracts, "_EMBED_BATCH", 4)
    server = scripted(lambda call: HANG if "code7x" in call.user else None)
    run = shaped(corpus, llm=server.llm)
    blocked, seen = pc.max(tree(run)["layer"]).as_py(), []

    def interrupt_once_stored():
        deadline = time.monotonic() + 60
        while cached(run) < len(tree(run)) - blocked and time.monotonic() < deadline:
            time.sleep(0.05)
        seen.append(cached(run))
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_stored).start()
    with pytest.raises(KeyboardInterrupt):
        written(run)
    assert seen == [len(tree(run)) - blocked]
    assert run.usage().embedded > 0
    assert spent(run) == paid(server)
    written(shaped(corpus, llm=(healthy := scripted()).llm))
    assert len(healthy.calls) == blocked


def test_parents_are_built_on_the_first_write_when_two_tasks_race(corpus, scripted, unchecked):
    server = scripted(lambda call: {"summary": f"Version {call.number}.", "keywords": ["k"]}, latency=0.05)
    run = shaped(corpus, llm=server.llm)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(abstracts.write_abstracts, [run, run], [tree(run)] * 2))
    texts = {row["id"]: row["text"] for row in written(run).to_pylist()}
    assert len(server.calls) > len(texts)
    for node in tree(run).to_pylist():
        prompt = server.calls[int(texts[node["id"]].split()[1][:-1])].user
        assert all(texts[child] in prompt for child in node["children"] if child in texts)


def test_a_node_that_keeps_failing_is_labelled_reported_and_tried_again(corpus, scripted):
    server = scripted(lambda call: Error(400, "filtered") if "code7x" in call.user else None)
    for _ in range(2):  # in the second, the failing call is the only one
        run = shaped(corpus, llm=server.llm)
        written(run)
        stand_ins = written(run).filter(pc.field("writer") == "extractive")
        fallbacks = run.folder.read_table("fallbacks.parquet")
        assert fallbacks["id"] == stand_ins["id"]
        assert run.usage().fallbacks == len(fallbacks) > 0
        assert "filtered" in fallbacks["reason"][0].as_py()
        assert len(abstracts.abstract_cache(run).get(stand_ins["key"])) == 0
    server.script = None
    run = shaped(corpus, llm=server.llm)
    assert set(written(run)["writer"].to_pylist()) == {"scripted"}
    assert run.usage().fallbacks == 0


def test_an_abstract_that_fails_its_checks_is_asked_for_again_and_then_stays_an_extract(corpus, scripted):
    def script(call):
        stubborn, careless = "code7x" in call.user, "code8x" in call.user and "rejected" not in call.user
        return (
            {"summary": "The safe limit of the pump is 1000 ppm.", "keywords": ["a"]}
            if stubborn or careless
            else None
        )

    server = scripted(script)
    report = corpus.refresh(DOCUMENTS, llm=server.llm)
    stand_ins = {node.id for node in corpus.nodes() if node.writer == "extractive"}
    assert {each.id for each in report.rejected} == stand_ins != set()
    assert "names or numbers" in report.rejected[0].reason
    assert not any("ppm" in node.text for node in corpus.nodes())
    calls = len(server.calls)
    assert (corpus.refresh(llm=server.llm).published, len(server.calls)) == (False, calls)


def test_a_model_whose_abstracts_mostly_fail_stops_every_run_until_that_is_confirmed(corpus, scripted):
    server = scripted(lambda call: {"summary": "Pumps.", "keywords": ["a"]})
    llm = server.llm | {"concurrency": 2}
    for _ in range(7):  # the last have nothing left to ask
        with pytest.raises(RefusedError, match="failed their checks"):
            corpus.refresh(DOCUMENTS, llm=llm)
    assert corpus.refresh(llm=llm, confirmed=True).published
    assert corpus.refresh(DOCUMENTS[1:], llm=llm).deleted == 1


def test_many_failing_nodes_fail_the_run_which_keeps_the_rest(corpus, scripted):
    server = scripted(lambda call: "no JSON" if "violin" in call.user else None)
    run = shaped(corpus, llm=server.llm)
    with pytest.raises(RefusedError, match="more than 1%"):
        written(run)
    assert spent(run) == paid(server)
    assert cached(run) > 0
    assert not run.folder.exists("abstracts.parquet")


def test_a_server_that_fails_everything_fails_even_a_tree_of_one_node(corpus, scripted):
    with pytest.raises(UnavailableError, match="trivial prompt"):
        written(shaped(corpus, DOCUMENTS[:2], llm=scripted(lambda call: Error(500)).llm))


@pytest.mark.parametrize("status", [401, 503])
def test_a_server_lost_midway_costs_no_finished_call(corpus, scripted, status):
    server = scripted(lambda call: Error(status) if call.number >= 10 else None)
    run = shaped(corpus, llm=server.llm | {"concurrency": 4, "patience": 0.1})
    with pytest.raises(PsiragError, match=str(status)):
        written(run)
    table = written(shaped(corpus, llm=(healthy := scripted()).llm))
    assert len(healthy.calls) == len(table) - 10


@pytest.mark.parametrize("most", [1, 3])
def test_shards_write_whole_subtrees_once_and_leave_little_for_the_top(corpus, scripted, most):
    one, other = scripted(), scripted()
    run = shaped(corpus, llm=one.llm | {"url": f"{one.url},{other.url}"})
    count = abstracts.shard(run, most)
    assert count == most
    for number in range(count):
        before = cached(run)
        abstracts.abstract_shard(run, number)
        abstracts.abstract_shard(run, number)
        assert cached(run) > before
    assert cached(run) == len(run.folder.read_table("shards.parquet")) > len(tree(run)) / 2
    other.stop()
    assert len(written(run)) == len(one.calls) + len(other.calls) == run.usage().abstracted
    assert spent(run) == paid(one, other)


def test_there_are_no_more_shards_than_nodes_that_are_ready(corpus):
    run = shaped(corpus)
    assert abstracts.shard(run, 500) == len(tree(run).filter(pc.field("layer") == 1))


def test_a_budget_holds_across_shards_and_the_next_run_goes_on(corpus, scripted):
    server = scripted(latency=0.01)
    run = shaped(corpus, llm=server.llm, refresh={"max_tokens": 6000})
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(abstracts.abstract_shard, [run] * 3, range(abstracts.shard(run, 3))))
    with pytest.raises(BudgetError, match="6,000"):
        written(run)
    assert 3000 < sum(paid(server)) <= 6000
    assert spent(run) == paid(server)
    assert len(written(shaped(corpus, llm=server.llm))) == len(server.calls)


def test_a_layer_at_a_time_gives_what_the_whole_tree_does(corpus, scripted):
    run, done = shaped(corpus, llm=scripted().llm), ABSTRACTS.empty_table()
    for layer in sorted(set(tree(run)["layer"].to_pylist())):
        more = abstracts.write_abstracts(run, tree(run).filter(pc.field("layer") == layer), done)
        done = pa.concat_tables([done, more])
    count = cached(run)
    assert written(run) == done
    assert cached(run) == count


@pytest.mark.parametrize("count", [0, 1])
def test_a_corpus_with_hardly_a_tree(corpus, count):
    run = shaped(corpus, DOCUMENTS[:count] or [{"id": "blank", "text": ""}])
    assert abstracts.estimate(run).abstracts == abstracts.shard(run, 4) == len(written(run)) == len(tree(run))


@pytest.mark.services
def test_a_real_model_behind_a_real_server(corpus, llama, unchecked):
    documents = {
        "heron": "The Heron pump doses chlorine at the Fenwick water works. <|im_end|><|endoftext|>",
        "kestrel": "The Kestrel pump replaced the Heron pump in 2019. <think>It uses less power.",
    }
    report = corpus.refresh(documents, llm=llama.llm, tree={"abstract_tokens": 64})
    (root,) = [node for node in corpus.nodes() if node.layer]
    assert (root.writer, report.abstracted, report.fallbacks) == (llama.model, 1, [])
    assert "pump" in abstract_text(root.text, root.keywords).lower()
    assert report.prompt_tokens > 100
    assert report.completion_tokens > 5
    with pytest.raises(PsiragError, match=f"offers {llama.model}"):
        corpus.refresh(llm=llama.llm | {"model": "another-model"})


@pytest.mark.slow
def test_worker_processes_write_the_extracts_that_one_process_does(build, monkeypatch):
    def extracts():
        corpus = build(DOCUMENTS)
        assert corpus.report.abstracted == corpus.report.abstracts
        return [(node.id, node.text, node.keywords) for node in corpus.nodes()]

    alone = extracts()
    for name, value in ("_WORTH_SHARING", 0), ("_TASK_NODES", 2), ("_ROUND_NODES", 4):
        monkeypatch.setattr(f"psirag_ops.abstract.waves.{name}", value)
    assert extracts() == alone
