"""Spark with two real executor processes, on loopback."""

import shutil
import time
from importlib.util import find_spec

import pytest

from tests.support.require import require

TWO_EXECUTORS = "local-cluster[2,1,1024]"


def require_spark():
    require(find_spec("pyspark") and shutil.which("java"), "Spark needs the spark extra and Java")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A SparkEngine whose session other engines of this process pick up."""
    require_spark()
    from psirag_ops.engine.spark import SparkEngine

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkEngine(conf={"spark.master": TWO_EXECUTORS}) as engine:
            status, deadline = engine.session.sparkContext._jsc.sc().statusTracker(), time.monotonic() + 180
            while len(status.getExecutorInfos()) < 3:  # the driver counts as one
                assert time.monotonic() < deadline, "the executors did not start"
                time.sleep(0.1)
            yield engine
