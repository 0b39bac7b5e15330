"""Where stage functions run: in this process, or on Spark's executors."""
