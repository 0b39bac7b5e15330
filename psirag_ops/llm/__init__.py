"""A client for OpenAI-compatible model servers."""
