"""Measurements. Each module runs as `python -m benchmarks.NAME --data DIR`; see docs/benchmarks.md."""
