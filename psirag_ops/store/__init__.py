"""Where versions are published and read: a folder, or Postgres with OpenSearch."""
