"""Let Weaviate itself call `weaviate-llm-rerank serve`, as any client in any language can."""

import os
import uuid

import weaviate
from settings import QUERY, STORIES, WEAVIATE
from weaviate.classes.config import Configure
from weaviate.classes.query import Rerank

server = os.environ.get("RERANK_SERVER_URL", "http://reranker:8100")  # As Weaviate reaches it.
headers = {"X-Cohere-Api-Key": os.environ.get("RERANK_SERVER_API_KEY", "none")}

with weaviate.connect_to_local(**WEAVIATE, headers=headers) as client:
    stories = client.collections.create(
        f"Example{uuid.uuid4().hex}", reranker_config=Configure.Reranker.cohere(base_url=server)
    )
    try:
        stories.data.insert_many(STORIES)
        response = stories.query.bm25(QUERY, limit=20, rerank=Rerank(prop="body", query=QUERY))
        for story in response.objects:
            print(f"{story.metadata.rerank_score:.2f}", story.properties["body"])
    finally:
        client.collections.delete(stories.name)
