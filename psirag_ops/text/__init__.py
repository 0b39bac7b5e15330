"""Plain text in any language: its sentences, its search terms and its names."""
