"""What the examples share: a model and a Weaviate from the environment, and a few stories."""

import os
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import weaviate

from weaviate_llm_rerank import LocalBackend, OpenAIBackend

WEAVIATE = {
    "host": os.environ.get("WEAVIATE_HOST", "localhost"),
    "port": int(os.environ.get("WEAVIATE_PORT", 8080)),
    "grpc_port": int(os.environ.get("WEAVIATE_GRPC_PORT", 50051)),
    "skip_init_checks": True,
}
COLLECTION = os.environ.get("WEAVIATE_COLLECTION", "Article")
QUERY = "when does the ferry strike end"

STORIES = [
    {"body": body, "source": source, "published": datetime.now(UTC) - timedelta(days)}
    for body, source, days in [
        ("Rovers beat United three to one.", "staff", 0),
        ("The ferry strike will end once the crews' pay talks are over.", "wire", 200),
        ("The ferry strike should end within weeks, the union says.", "staff", 2),
        ("The ferry strike ends on 14 March.", "wire", 90),
    ]
]


def backend():
    """RERANK_MODEL at RERANK_BASE_URL, or else a small local model, which needs no key."""
    if "RERANK_MODEL" not in os.environ:
        return LocalBackend()
    return OpenAIBackend(
        os.environ["RERANK_MODEL"],
        base_url=os.environ.get("RERANK_BASE_URL"),
        api_key=os.environ.get("RERANK_API_KEY"),
    )


@contextmanager
def collection():
    """Your own collection, which needs `title` and `body`. The examples only read it."""
    with weaviate.connect_to_local(**WEAVIATE) as client:
        yield client.collections.use(COLLECTION)
