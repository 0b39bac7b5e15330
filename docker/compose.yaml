# The production stack on one machine. Run ./make-env first; docs/deployment.md has the rest.
name: psirag

x-psirag: &psirag
  image: psirag-ops
  pull_policy: never
  restart: unless-stopped
  configs:
    - {source: spark, target: /opt/psirag/spark/spark-defaults.conf}
  volumes:
    - ../pipelines:/opt/psirag/pipelines:ro
    - ${SOURCES:-../examples}:/sources:ro
    - work:/opt/psirag/idx
    - models:/opt/psirag/models
    - airflow-logs:/opt/psirag/airflow/logs

x-airflow-environment: &airflow-environment
  AIRFLOW__CORE__EXECUTOR: LocalExecutor
  AIRFLOW__CORE__PARALLELISM: "12"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run docker/make-env}
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_API_KEY:?run docker/make-env}
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run docker/make-env}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${AIRFLOW_DB_PASSWORD:?run docker/make-env}@postgres/airflow

x-airflow: &airflow
  <<: *psirag
  environment: *airflow-environment
  depends_on:
    airflow-setup: {condition: service_completed_successfully}

services:
  airflow-setup:
    <<: *airflow
    build: {context: .., dockerfile: docker/Dockerfile}
    pull_policy: build
    restart: "no"
    command: [sh, -c, 'airflow db migrate && airflow pools set psirag_llm 4 "Tasks that call the language model"']
    depends_on:
      postgres: {condition: service_healthy}

  airflow:
    <<: *airflow
    command:
      - sh
      - -c
      - |
        printf '{"admin": "%s"}' "$$ADMIN_PASSWORD" > "$$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated"
        exec airflow api-server
    environment:
      <<: *airflow-environment
      ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run docker/make-env}
    ports: ["127.0.0.1:8080:8080"]

  airflow-dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

  # Tasks run here, and so does Spark's driver, which the executors reach by this host name.
  airflow-scheduler:
    <<: *airflow
    hostname: airflow-scheduler
    command: [airflow, scheduler, --skip-serve-logs]
    environment:
      <<: *airflow-environment
      SPARK_LOCAL_HOSTNAME: airflow-scheduler
      AIRFLOW_CONN_PSIRAG_POSTGRES: postgres://psirag_writer:${WRITER_PASSWORD:?run docker/make-env}@postgres/psirag
      AIRFLOW_CONN_PSIRAG_OPENSEARCH: http://opensearch:9200
      AIRFLOW_CONN_PSIRAG_LLM: http://:${VLLM_API_KEY:?run docker/make-env}@vllm:8000/v1

  spark-master:
    <<: *psirag
    hostname: spark-master
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master]
    ports: ["127.0.0.1:8081:8080"]
    depends_on: [airflow-setup]

  spark-worker:
    <<: *psirag
    command:
      - spark-class
      - org.apache.spark.deploy.worker.Worker
      - spark://spark-master:7077
      - --cores
      - ${SPARK_WORKER_CORES:-2}
      - --work-dir
      - /tmp/spark-work
    deploy: {replicas: 2}
    depends_on: [spark-master]

  postgres:
    image: pgvector/pgvector:0.8.7-pg18
    restart: unless-stopped
    command: [postgres, -c, shared_buffers=1GB, -c, max_connections=200]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env}
      AIRFLOW_DB_PASSWORD: ${AIRFLOW_DB_PASSWORD:?run docker/make-env}
      WRITER_PASSWORD: ${WRITER_PASSWORD:?run docker/make-env}
      READER_PASSWORD: ${READER_PASSWORD:?run docker/make-env}
    shm_size: 2gb
    volumes:
      - postgres:/var/lib/postgresql
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 5s
      retries: 60

  # It publishes no port. The image's security setup is off, since it brings well-known users and certificates.
  opensearch:
    image: opensearchproject/opensearch:3.5.0
    restart: unless-stopped
    environment:
      discovery.type: single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms2g -Xmx2g
    ulimits:
      nofile: {soft: 65536, hard: 65536}
    volumes:
      - opensearch:/usr/share/opensearch/data

  vllm:
    image: vllm/vllm-openai:v0.32.0
    restart: unless-stopped
    command:
      - ${VLLM_MODEL:-Qwen/Qwen2.5-7B-Instruct}
      - --max-model-len=16384
      - --enable-prefix-caching
    environment:
      VLLM_API_KEY: ${VLLM_API_KEY:?run docker/make-env}
      VLLM_NO_USAGE_STATS: "1"
      HF_TOKEN: ${HF_TOKEN:-}
    shm_size: 8gb
    volumes:
      - vllm-models:/root/.cache/huggingface
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  serve:
    <<: *psirag
    command: [psirag, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      PSIRAG_NAME: ${CORPUS:-example}
      PSIRAG_POSTGRES: postgresql://psirag_reader:${READER_PASSWORD:?run docker/make-env}@postgres/psirag
      PSIRAG_OPENSEARCH: http://opensearch:9200
      PSIRAG_LLM_URL: http://vllm:8000/v1
      PSIRAG_LLM_MODEL: ${VLLM_MODEL:-Qwen/Qwen2.5-7B-Instruct}
      PSIRAG_LLM_API_KEY: ${VLLM_API_KEY:?run docker/make-env}
      PSIRAG_SERVE_KEYS: ${PSIRAG_SERVE_KEYS:?run docker/make-env}
    configs: []
    volumes:
      - models:/opt/psirag/models
    ports: ["127.0.0.1:8000:8000"]
    depends_on: [airflow-setup]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

configs:
  spark:
    content: |
      spark.master spark://spark-master:7077
      spark.master.rest.enabled false
      spark.authenticate true
      spark.authenticate.secret ${SPARK_SECRET:?run docker/make-env}
      spark.network.crypto.enabled true
      spark.ui.killEnabled false

volumes:
  airflow-logs:
  models:
  opensearch:
  postgres:
  vllm-models:
  work:
