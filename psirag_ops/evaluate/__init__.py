"""Scores retrieval and answers against a labelled data set."""
