"""The default search: vectors, BM25 and the links between chunks, with no language model."""
