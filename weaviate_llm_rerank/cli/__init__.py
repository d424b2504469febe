"""The `weaviate-llm-rerank` command."""
