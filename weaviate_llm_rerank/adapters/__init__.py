"""Doors for LangChain and LlamaIndex."""
