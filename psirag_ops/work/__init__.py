"""The work folder, on a disk or on object storage: its files, its caches and its lease."""
