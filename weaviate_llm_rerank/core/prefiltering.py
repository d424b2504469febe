"""Order a pool by a cheap scorer, before the model sees any of it."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from ..errors import BackendError, BadReplyError, DeadlineError
from ..execution.executor import Run
from ..runtime import call_user
from .standing import SafeCache, digest

_SCORES = TypeAdapter(list[FiniteFloat])


async def prefiltered(
    prefilter: Callable[..., Any], query: str, texts: list[str], run: Run, cache: SafeCache
) -> list[int] | None:
    """Positions, best first, or `None` if the prefilter failed."""
    name = getattr(prefilter, "name", None)
    key = digest("prefilter", name, query, texts) if name else None
    scores: Sequence[float] = ()
    if key and (stored := await cache.get(key)):
        with suppress(ValueError, TypeError, KeyError):
            scores = _SCORES.validate_python(json.loads(stored)["scores"])
    if len(scores) != len(texts):
        try:
            scores = await _score(prefilter, query, texts, run)
        except BackendError as error:
            run.fail(error, proven=getattr(prefilter, "proven", True))
            return None
        if key:
            await cache.put(key, json.dumps({"version": 1, "scores": scores}), replace=True)
    return sorted(range(len(texts)), key=lambda position: -scores[position])


async def _score(
    prefilter: Callable[..., Any], query: str, texts: list[str], run: Run
) -> list[float]:
    # Our own prefilters have `ascore`, which runs on the shared loop and can be cancelled.
    work = (
        prefilter.ascore(query, texts)
        if hasattr(prefilter, "ascore")
        else call_user(prefilter, query, texts)
    )
    try:
        async with asyncio.timeout(run.remaining * 2 / 3):  # The model needs some time too.
            scores = _SCORES.validate_python([float(score) for score in await work])
    except TimeoutError:
        raise DeadlineError("the prefilter ran out of time") from None
    except ValidationError:
        raise BadReplyError("the prefilter gave a score that is not a finite number") from None
    except BackendError:
        raise
    except Exception as error:
        raise BackendError(f"the prefilter raised {type(error).__name__}") from error
    if len(scores) != len(texts):
        raise BadReplyError(f"the prefilter gave {len(scores)} scores for {len(texts)} texts")
    # A user's function may count words, and tie. A model that ties has not read the texts.
    if hasattr(prefilter, "ascore") and len(set(scores)) == 1 < len(set(texts)):
        raise BadReplyError("the prefilter gave every passage the same score")
    return scores
