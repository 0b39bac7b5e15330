"""Text to unit vectors, with any sentence-transformers model."""
