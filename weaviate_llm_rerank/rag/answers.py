"""Answer a question from the hits, with citations that lead back to them."""

import re
from collections.abc import Sequence

from ..candidates import Document
from ..errors import ConfigError
from ..judgments import Window
from ..outcome import Outcome, repair
from ..prompts.excerpt import query_terms
from ..prompts.passages import fair_share
from ..prompts.writing_tasks import AnswerTask
from ..query import QueryContext
from ..rendering import prompt_inputs, render

NOTHING_FOUND = "Nothing relevant was found."
_FEWEST_TOKENS_EACH = 100
_ANSWER_TOKENS = 1000
_CITATION = re.compile(r"\[(\d{1,3}(?: ?[-–,;] ?\d{1,3})*)\]")
_RANGE = re.compile(r"(\d+)(?: ?[-–] ?(\d+))?")


def most_sources(context_tokens: int) -> int:
    if not isinstance(context_tokens, int) or context_tokens < _FEWEST_TOKENS_EACH:
        raise ConfigError(f"context_tokens must be at least {_FEWEST_TOKENS_EACH}")
    return context_tokens // _FEWEST_TOKENS_EACH


async def write_answer(
    query: QueryContext, sources: Sequence[Document], context_tokens: int
) -> Outcome[str | None]:
    if not sources:
        return Outcome(NOTHING_FOUND)
    rendered = await render(query, sources, context_tokens)
    share = fair_share([passage.size for passage in rendered.value], context_tokens)
    terms = query_terms(query.text)
    inputs = prompt_inputs(query, [passage.shortened(terms, share) for passage in rendered.value])
    backend, spec = query.plan.writer
    task = AnswerTask(inputs, spec, Window(tuple(range(len(sources))), _ANSWER_TOKENS))
    (text,), problems = await query.scheduler.round([(backend, task)])
    return Outcome(text, rendered.problems + problems)


def cited_numbers(text: str | None, sources: int) -> Outcome[list[int]]:
    ranges = _RANGE.findall(",".join(_CITATION.findall(text or "")))
    cited = [n for first, last in ranges for n in range(int(first), int(last or first) + 1)]
    known = [number for number in cited if 1 <= number <= sources]
    invented = repair("the answer cites a source that does not exist")
    return Outcome(known, () if known == cited else invented)
