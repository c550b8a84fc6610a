"""Asks an LLM, on a server with OpenAI's chat API, for labels and names."""
