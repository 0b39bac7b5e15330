"""Suites of expectations over what each stage made, their evaluation, and their report."""
