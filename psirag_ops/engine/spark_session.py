"""Starts a Spark session. Whatever the user has configured wins over the defaults here."""

import os
import sys
from collections.abc import Mapping

from py4j.java_gateway import JavaGateway
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

_DEFAULTS = {
    "spark.log.level": "WARN",
    # Every query is one scan of a few rows, so compiling or replanning it costs more than running it.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    # Executors then look for shared matrices where the driver put them, and load no class twice.
    "spark.sql.artifact.isolation.enabled": "false",
}
_ON_ONE_MACHINE = {
    "spark.log.level": "OFF",  # failures arrive as exceptions; the log would repeat them as Java traces
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",  # it would listen on every address
}
_STANDARD_ERROR = 2


def start_session(given: Mapping[str, str]) -> SparkSession:
    """The master is `spark.master` from `given` or from Spark's settings, else $MASTER, else local[*]."""
    gateway = SparkContext._gateway or _launch(given)
    conf = SparkConf(_jvm=gateway.jvm).setAll(list(given.items()))
    local = conf.get("spark.master", "").startswith("local")
    for key, value in (_DEFAULTS | (_ON_ONE_MACHINE if local else {})).items():
        conf.setIfMissing(key, value)
    conf.set("spark.ui.showConsoleProgress", "false")  # its bar would overwrite ours
    if conf.get("spark.app.name") == "pyspark-shell":
        conf.setAppName("psirag")
    context = SparkContext(conf=conf, gateway=gateway)
    # PySpark's own default is the first python3 on the PATH, which need not have this package.
    context.pythonExec = conf.get("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON", sys.executable)
    return SparkSession(context)


def _launch(given: Mapping[str, str]) -> JavaGateway:
    """The JVM, which lives as long as this process; under spark-submit, the one that is already there."""
    # It only schedules, so its optimising compiler would take cores from the stages and never pay.
    os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1")
    conf = SparkConf(loadDefaults=False).setAll(list(given.items()))
    return launch_gateway(conf, {"stdout": _STANDARD_ERROR})  # type: ignore[no-untyped-call]
