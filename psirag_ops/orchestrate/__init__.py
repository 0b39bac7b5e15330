"""What the Airflow DAG needs: corpus definitions, credentials, and the work of each task."""
