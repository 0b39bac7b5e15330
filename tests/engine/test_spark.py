"""The Spark engine on two executor processes: by itself, then running whole refreshes."""

import os
import shutil
import threading
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from psirag_ops.engine.local import LocalEngine
from psirag_ops.errors import RefusedError, UnavailableError
from psirag_ops.folder import Folder
from psirag_ops.work.layout import claim
from tests.support.corpus import sample_documents

pytestmark = pytest.mark.slow

DOCUMENTS = sample_documents(1500)  # more than one task of pairs, and a matrix shared as a file


def test_results_come_in_order_from_both_executors(cluster):
    def stage(number):
        time.sleep(0.3 if number % 4 == 0 else 0)
        return pa.table({"number": [number], "daemon": [os.getppid()]})

    results = pa.concat_tables(cluster.map(stage, range(11)))
    assert results["number"].to_pylist() == list(range(11))
    assert len(set(results["daemon"].to_pylist())) == cluster.workers == 2


def test_tables_keep_types_that_spark_lacks(cluster):
    schema = pa.schema([("hash", pa.uint64()), ("vector", pa.list_(pa.float16(), 2))])
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(np.ones(2, np.float16)), 2)
    tables = [pa.table([[2**64 - 1], vectors], schema=schema), schema.empty_table(), pa.table({})]
    assert list(cluster.map(lambda table: table, tables)) == tables


def test_tasks_wait_for_a_slow_reader(cluster, tmp_path):
    def stage(number):
        (tmp_path / str(number)).touch()
        return pa.table({})

    with closing(cluster.map(stage, range(100))) as results:
        next(results)
        for thread in threading.enumerate():
            if thread.name.startswith("spark-job"):
                thread.join(0.5)
        assert 0 < len(list(tmp_path.iterdir())) <= 4 * cluster.workers


@pytest.mark.parametrize("rows", [10, 100_000], ids=["with the tasks", "as a file"])
def test_every_task_reads_a_shared_matrix(cluster, rows):
    matrix = np.random.default_rng(0).random((rows, 8), np.float32)
    shared = cluster.share(matrix)
    runs = [slice(0, 3), slice(rows - 2, rows + 5), slice(4, 4)]
    results = cluster.map(lambda run: pa.table({"values": shared[run].ravel()}), runs)
    for run, result in zip(runs, results, strict=True):
        assert np.array_equal(result["values"].to_numpy(), matrix[run].ravel())


def test_a_task_uses_only_its_own_cores(cluster):
    def stage(_):
        import joblib
        import numba
        from threadpoolctl import threadpool_info

        pools = [pool["num_threads"] for pool in threadpool_info()]
        return pa.table({"threads": [*pools, numba.config.NUMBA_NUM_THREADS, joblib.cpu_count()]})

    assert set(pa.concat_tables(cluster.map(stage, [0]))["threads"].to_pylist()) == {1}


@pytest.mark.parametrize("error", [RefusedError("the source is empty"), OSError(28, "No space left")])
def test_an_expected_failure_arrives_as_itself_and_is_not_retried(cluster, tmp_path, error):
    def stage(_):
        with (tmp_path / "tries").open("a") as tries:
            tries.write("x")
        raise error

    with pytest.raises(type(error)) as raised:
        list(cluster.map(stage, [0]))
    assert raised.value.args == error.args
    assert (tmp_path / "tries").read_text() == "x"


def test_a_worker_that_dies_is_replaced(cluster, tmp_path):
    def stage(number):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return pa.table({"number": [number]})

    assert [table["number"][0].as_py() for table in cluster.map(stage, [7])] == [7]


def test_any_other_failure_is_told_in_one_line(cluster):
    def stage(_):
        raise ModuleNotFoundError("No module named 'pypdf'")

    with pytest.raises(UnavailableError, match=r"^a Spark job failed: ModuleNotFoundError: .*pypdf[^\n]*$"):
        list(cluster.map(stage, [0]))


def test_an_engine_leaves_running_a_session_that_it_did_not_start(cluster):
    from psirag_ops.engine.spark import SparkEngine

    with SparkEngine() as engine:
        assert engine.session is cluster.session
    assert len(list(cluster.map(lambda _: pa.table({}), [0]))) == 1


def test_pairs_that_really_are_approximate_are_the_same_on_both_engines(cluster):
    from psirag_ops.pairs.forest import spanning_pairs

    vectors = np.random.default_rng(0).standard_normal((10_000, 32), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def pairs(engine, exact_up_to):
        return spanning_pairs(
            vectors, np.zeros(len(vectors), np.int64), engine, exact_up_to=exact_up_to
        ).to_table()

    assert pairs(cluster, 0) == pairs(LocalEngine(), 0) != pairs(LocalEngine(), len(vectors))


@pytest.fixture(scope="module")
def indexed(cluster, build):
    """A corpus that Spark indexed, and everything that its executors sent back before the rows to publish."""
    from psirag_ops.engine import spark
    from psirag_ops.pipeline import publish

    returned, unpack, publishing = [], spark.unpack, publish.publish

    def record(outcomes):
        returned.extend(outcomes["result"].to_pylist())
        return unpack(outcomes)

    def stop_recording(run):
        patch.setattr(spark, "unpack", unpack)
        publishing(run)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spark, "unpack", record)
        patch.setattr(publish, "publish", stop_recording)
        return build(DOCUMENTS, engine="spark"), b"".join(returned)


def shape(corpus):
    return {(node.id, node.layer, node.text, tuple(node.children)) for node in corpus.nodes()}


def with_caches_of(corpus, other):
    claim(Folder.at(corpus.folder))
    for name in ("cache", "encoders"):
        shutil.copytree(other.folder / name, corpus.folder / name)
    return corpus


def test_a_model_loads_once_in_each_worker(cluster, indexed):
    def stage(_):
        from psirag_ops.embed.encoder import _query_encoders

        time.sleep(0.3)
        return pa.table({"worker": [os.getpid()], "loads": [len(_query_encoders)]})

    workers = pa.concat_tables(cluster.map(stage, range(4)))
    assert len(set(workers["worker"].to_pylist())) == 2
    assert set(workers["loads"].to_pylist()) == {1}


def test_no_text_comes_back_to_the_driver_before_publishing(indexed):
    corpus, returned = indexed
    assert corpus.report.documents == len(DOCUMENTS)
    assert returned
    assert b"followed" not in returned  # every document has the word


@pytest.mark.parametrize(
    ("settings", "count"),
    [({}, 1500), ({"tree": {"exact_up_to": 0}}, 1500), ({"builder": "raptor"}, 100)],
    ids=["exact", "approximate", "raptor"],
)
def test_both_engines_build_the_same_tree_from_the_same_vectors(indexed, build, settings, count):
    on_spark = with_caches_of(build(engine="spark", **settings), indexed[0])
    assert on_spark.refresh(DOCUMENTS[:count]).abstracts > 1
    local = with_caches_of(build(**settings), on_spark)
    local.refresh(DOCUMENTS[:count])
    assert shape(on_spark) == shape(local)


def test_a_refresh_pays_for_what_changed_and_equals_a_fresh_build(indexed, build):
    corpus = build(engine="spark")
    shutil.copytree(indexed[0].folder, corpus.folder)
    edited = [{"id": "d0", "text": "The pump was replaced."}, *DOCUMENTS[2:], {"id": "new", "text": "Rain."}]
    report = corpus.refresh(edited)
    assert (report.added, report.changed, report.deleted) == (1, 1, 1)
    assert 0 < report.abstracted < report.abstracts / 5
    assert report.embedded == 2
    fresh = with_caches_of(build(), corpus)
    fresh.refresh(edited)
    assert shape(corpus) == shape(fresh)


@pytest.mark.services
def test_the_source_and_the_work_folder_can_be_on_s3(cluster, build, bucket):
    from psirag_ops.pipeline.maintain import collect_garbage

    source = Folder.at(f"{bucket}/our documents")
    for document in DOCUMENTS[:12]:
        source.write(f"é/{document['id']}.txt", document["text"])
    corpus = build(source=str(source), index=f"{bucket}/work", engine="spark")
    assert corpus.refresh().documents == 12
    with corpus.open() as index:
        assert index.search("code7x")[0].document_id == "é/d7.txt"

    def is_stored(word):
        texts = next(name for name in (work / "cache").names() if name.startswith("texts-"))
        segments = work / "cache" / texts
        return any(word in str(segments.read_table(name).to_pylist()) for name in segments.names())

    work = Folder.at(f"{bucket}/work")
    source.remove("é/d7.txt")
    assert corpus.refresh().deleted == 1
    assert is_stored("code7x")
    assert collect_garbage(corpus.settings()).removed_versions == [1]
    assert not is_stored("code7x")
    with corpus.open() as index:
        assert index.search("code7x", mode="bm25") == []
        assert index.search("code8x")[0].document_id == "é/d8.txt"


def test_a_task_uses_the_gpu_that_spark_assigned(monkeypatch):
    from pyspark import TaskContext
    from pyspark.resource import ResourceInformation

    from psirag_ops.embed import devices
    from psirag_ops.engine.spark_worker import SparkJob, unpack

    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(devices, "_kind", lambda: "cuda")
    monkeypatch.setattr(devices, "_assigned", 0)
    monkeypatch.setattr(TaskContext, "_taskContext", None)
    task, job = TaskContext(), SparkJob.of(lambda _: pa.table({"device": [devices.gpu()]}), [0])
    for address in "31":  # Spark reuses a worker for tasks on different GPUs
        task._cpus, task._resources = 1, {"gpu": ResourceInformation("gpu", [address])}
        (table,) = unpack(pa.Table.from_batches(job.run([pa.record_batch({"id": [0]})])))
        assert table["device"].to_pylist() == [f"cuda:{address}"]
