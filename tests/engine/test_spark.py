"""The Spark engine on two executor processes."""

import os
import threading
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from psirag_ops.errors import RefusedError, UnavailableError

pytestmark = pytest.mark.slow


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
