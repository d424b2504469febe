"""RankZephyr on the vLLM server that docker/compose.rankzephyr.yaml starts."""

import os

from settings import QUERY, STORIES

from weaviate_llm_rerank import Reranker, VLLMBackend

backend = VLLMBackend(base_url=os.environ.get("RERANK_BASE_URL", "http://localhost:8000/v1"))
print(Reranker(backend).rerank(QUERY, STORIES, top_k=3, properties=["body"]))
