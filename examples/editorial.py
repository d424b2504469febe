"""Recent and staff first, but never bury the answer. Needs no Weaviate and no key."""

from pathlib import Path

from settings import QUERY, STORIES, backend

from weaviate_llm_rerank import Reranker

reranker = Reranker(backend(), properties=["body"], rules=Path(__file__).with_name("rules.toml"))

print(reranker.rerank(QUERY, STORIES))
print(reranker.rerank(QUERY, STORIES, guard=1, autocut=True))
