"""Order a pool as deep as a page needs: prefilter, `when`, then segment after segment."""

import asyncio
from dataclasses import replace
from functools import partial

from ..prompts.passages import Passage
from ..prompts.tasks import Material
from ..runtime import call_user
from ..strategies.questions import Plan
from .job import Job
from .judging import judge_segment
from .options import is_native
from .prefiltering import prefiltered
from .standing import Standing, cached_segment, digest


async def order_pool(
    job: Job, passages: list[Passage], terms: tuple[str, ...], depth: int
) -> Standing:
    options, order = job.options, list(range(len(passages)))
    if reason := _nothing_to_decide(job, passages, depth):
        job.remark = reason
        return Standing.unjudged(order)

    prefilter, shown = options["prefilter"], len(order)
    if is_native(prefilter):
        shown = options["window"]
    elif prefilter:
        texts = [passage.plain for passage in passages]
        if ranked := await prefiltered(prefilter, job.query, texts, job.run, job.cache):
            order, shown = ranked, options["window"]
    if not await _is_worth_it(job):
        job.remark = "`when` said no"
        return Standing.unjudged(order)

    is_voted = len(order) > options["window"] and job.panel.strategy == "tournament"
    plan = Plan(
        depth=depth,
        window=options["window"],
        step=options["step"] or options["window"] // 2,
        samples=options["samples"] or (2 if is_voted else 1),
    )
    material = job.material([passages[position] for position in order[:shown]], terms)
    standing = await _settle(job, material, plan)
    job.is_judged = bool(standing.segments)
    if any(segment.repaired for segment in standing.segments):
        job.repairs.append("a reply needed mending")
    if options["autocut"] and standing.cut is None and depth > len(material.passages):
        job.remark = f"all {len(material.passages)} candidates that the model saw are relevant"
    return standing.translated(order, ends_relevance=options["autocut"])


def _nothing_to_decide(job: Job, passages: list[Passage], depth: int) -> str | None:
    if not job.query.strip():
        return "there is no query text"
    if not passages:
        return "there are no candidates"
    if not depth:
        return "the page lies outside the pool"
    if not any(passage.text or passage.facts for passage in passages):
        return "the candidates have no text"
    if len(passages) == 1 and not (job.options["autocut"] or job.options["explain"]):
        return "there is only one candidate"
    return None


async def _is_worth_it(job: Job) -> bool:
    when = job.options["when"]
    if not callable(when):
        return when
    timeout = asyncio.timeout_at(job.run.deadline)
    try:
        async with timeout:
            return bool(await call_user(when, job.query))
    except TimeoutError:
        if not timeout.expired():
            raise
        return True  # The first round will find the time gone, and report it.


async def _settle(job: Job, material: Material, plan: Plan) -> Standing:
    size, autocut = len(material.passages), job.options["autocut"]
    standing, failures = Standing.unjudged(list(range(size))), len(job.run.failures)
    while standing.settled < min(plan.depth, size) and len(job.run.failures) == failures:
        knows_cut = standing.cut is not None
        if (
            autocut
            and knows_cut
            and standing.settled >= max(standing.cut or 0, job.options["min_results"])
        ):
            break
        pool = standing.unsettled()
        if len(pool) == 1 and standing.segments and (knows_cut or not autocut):
            standing.settled += 1
            continue
        key = digest(material.digest, job.panel.identity(), replace(plan, depth=0), pool)
        deep_enough = replace(plan, depth=min(plan.depth - standing.settled, len(pool)))
        judge = partial(judge_segment, job.run, material, job.panel, pool, deep_enough)
        if segment := await cached_segment(job.cache, key, pool, job.run, judge):
            standing.extend(segment)
    return standing
