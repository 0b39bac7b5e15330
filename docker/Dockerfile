# `psirag serve` alone, without torch or Java. Build it with `--target query`.
FROM python:3.11-slim-bookworm AS query

WORKDIR /opt/psirag
RUN --mount=type=bind,target=/src \
    pip install --no-cache-dir --no-compile --constraint /src/query/constraints.txt "/src/query[serve,postgres,s3]" \
    && useradd --create-home --uid 1000 psirag
USER psirag
CMD ["psirag", "serve", "--host", "0.0.0.0", "--port", "8000"]

# The default: one image for Airflow, Spark and `psirag serve`, so that all of them run the same code.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/psirag
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY psirag_ops psirag_ops
COPY sql sql
COPY docs docs
RUN pip install --no-cache-dir --constraint constraints.txt ".[airflow,spark,checks,postgres,s3,serve,raptor]" \
    && rm -rf psirag_ops sql
COPY dags dags
COPY pipelines pipelines
COPY examples examples

# A named volume takes its owner from the folder that it covers.
RUN useradd --create-home --uid 1000 psirag \
    && install --directory --owner psirag idx models airflow airflow/logs
USER psirag

ENV AIRFLOW_HOME=/opt/psirag/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/psirag/dags \
    AIRFLOW__CORE__LOAD_EXAMPLES=false \
    HF_HOME=/opt/psirag/models \
    HF_HUB_DISABLE_TELEMETRY=1 \
    SPARK_CONF_DIR=/opt/psirag/spark

ENTRYPOINT ["tini", "--"]
CMD ["psirag", "--help"]
