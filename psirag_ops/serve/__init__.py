"""The HTTP API and the explorer, over either store. Needs the `serve` extra."""
