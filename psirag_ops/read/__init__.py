"""SOURCE to documents: list its files, parse those that are new, and settle ids and readers."""
