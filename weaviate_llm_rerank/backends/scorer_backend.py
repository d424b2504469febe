"""What a scorer is, and how one serves as the backend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import isfinite, tanh

from ..errors import BadReplyError
from ..prompts.messages import Reply, Request
from ..prompts.profiles import SCORER
from ..runtime import run
from .base import Backend, Price


class Scorer(ABC):
    """A model that takes a query and texts in place of a prompt, and gives each text a score."""

    name: str
    """Scores are cached under it."""
    has_worked = False
    price: Price | None = None
    deadline = Backend.deadline
    max_concurrency = Backend.max_concurrency

    @abstractmethod
    async def ascore(self, query: str, texts: Sequence[str]) -> list[float]:
        """Runs on the reranker's own loop, where a deadline can cancel it."""

    def __call__(self, query: str, texts: Sequence[str]) -> list[float]:
        return run(self.ascore(query, texts))

    def relevance(self, scores: list[float]) -> list[float]:
        """The scores from 0 to 1. If any lies outside that range, they are logits."""
        return scores if all(0 <= score <= 1 for score in scores) else sigmoid(scores)

    async def aclose(self) -> None:  # noqa: B027 - not every scorer holds a connection
        """Release connections."""


def sigmoid(logits: Sequence[float]) -> list[float]:
    return [(1 + tanh(logit / 2)) / 2 for logit in logits]  # Unlike `exp`, this cannot overflow.


class ScorerBackend(Backend):
    """Gives a scorer the retries, the cache, the deadline and the report of any other model."""

    profile = SCORER
    uses_caller_loop = False

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self.name, self.price = f"scorer {scorer.name}", scorer.price
        self.deadline, self.max_concurrency = scorer.deadline, scorer.max_concurrency

    async def complete(self, request: Request) -> Reply:
        scores = await self._scorer.ascore(request.query, request.passages)
        if len(scores) != len(request.passages) or not all(map(isfinite, scores)):
            raise BadReplyError("the scorer did not give every passage a finite score")
        return Reply("", scores=self._scorer.relevance(scores), output_tokens=0)

    async def aclose(self) -> None:
        await self._scorer.aclose()
