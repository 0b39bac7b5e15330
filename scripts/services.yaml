# What `scripts/services` starts where there is Docker and no micromamba. For a deployment, see docker/.
services:
  postgres:
    image: pgvector/pgvector:0.8.7-pg18
    command: [postgres, -c, shared_buffers=512MB, -c, max_connections=200]
    environment:
      POSTGRES_USER: psirag
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    ports: ["127.0.0.1:${POSTGRES_PORT:?}:5432"]
    shm_size: 2gb
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, psirag]
      interval: 1s
      retries: 120

  opensearch:
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      cluster.routing.allocation.disk.threshold_enabled: "false"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    ports: ["127.0.0.1:${OPENSEARCH_PORT:?}:9200"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"]
      interval: 2s
      retries: 150
