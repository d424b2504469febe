"""Async collections work the same way. Here two pages are fetched at once."""

import asyncio

import weaviate
from settings import COLLECTION, QUERY, WEAVIATE, backend

from weaviate_llm_rerank import Reranker


async def main():
    async with weaviate.use_async_with_local(**WEAVIATE) as client, Reranker(backend()) as reranker:
        articles = reranker.wrap(client.collections.use(COLLECTION), properties=["title", "body"])
        pages = [articles.query.bm25(QUERY, limit=3, offset=offset) for offset in (0, 3)]
        for page in await asyncio.gather(*pages):
            print(page.ranking)


asyncio.run(main())
