"""A backend of your own: here, one that speaks plain HTTP."""

import os

import httpx
from settings import QUERY, STORIES

from weaviate_llm_rerank import Backend, Reply, Request, Reranker, errors

URL = os.environ.get("RERANK_BASE_URL", "http://localhost:11434/v1")


class PlainHttp(Backend):
    context = 4096

    async def complete(self, request: Request) -> Reply:
        body = {"model": os.environ["RERANK_MODEL"], "messages": request.messages, "temperature": 0}
        try:
            async with httpx.AsyncClient(timeout=None) as client:  # The deadline cancels it.
                response = await client.post(f"{URL}/chat/completions", json=body)
        except httpx.TransportError:
            raise errors.UnavailableError("no connection") from None  # This kind is retried.
        return Reply(response.raise_for_status().json()["choices"][0]["message"]["content"])


print(Reranker(PlainHttp()).rerank(QUERY, STORIES, properties=["body"]))
