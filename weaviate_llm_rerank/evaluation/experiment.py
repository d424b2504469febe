"""Run each set-up over every query."""

import asyncio
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from ..config import Config
from ..core.options import DEFAULTS, layered, paths_read_by
from ..core.standing import digest
from ..errors import ConfigError, RerankError
from ..progress import progress_bar
from ..prompts.values import values_at
from ..reranker import Reranker
from ..strategies import STRATEGIES
from .datasets import Dataset, Pools, Setups, pool_size
from .journal import Entry, Journal

DEPTH = 10
FIRST_STAGE = "first-stage"

Trials = dict[str, dict[str, Entry]]
"""For each system, its result for each query."""

_NO_EFFECT_ON_ORDER = {"cache", "deadline", "on_error", "max_cost", "max_tokens", "candidates"}


def chosen_setups(names: list[str], config: Config) -> Setups:
    known = {"llm": {}, **{name: {"strategy": name} for name in STRATEGIES}, **config.presets}
    if unknown := set(names) - {"none", *known}:
        raise ConfigError(f"no set-up is named {min(unknown)!r}: choose from {', '.join(known)}")
    return {name: config.options | known[name] for name in names if name != "none"}


class Experiment:
    def __init__(self, config: Config, dataset: Dataset, out: Path, parallel: int) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self._config = config
        self._dataset = dataset
        self._journal = Journal(out / "journal.jsonl")
        self._parallel = parallel

    @cached_property
    def _reranker(self) -> Reranker:
        return self._config.reranker()

    def run(self, setups: Setups, cross_encoder: str | None) -> Trials:
        pools, base = self._dataset.pools, self._config.options

        def pools_for(options: dict[str, Any]) -> Pools:
            size = pool_size(options)
            return {key: dict(islice(pool.items(), size)) for key, pool in pools.items()}

        trials = {FIRST_STAGE: {key: Entry(order=list(pool)) for key, pool in pools.items()}}
        if cross_encoder:
            from ..prefilters import CrossEncoder

            alone = {"prefilter": CrossEncoder(cross_encoder), "when": False, "deadline": 3600}
            unasked = Reranker(lambda prompt: "")
            trials["cross-encoder"] = self._rank(
                "cross-encoder", unasked, pools_for(base), DEPTH, alone
            )
        for name, options in setups.items():
            trials[name] = self._rank(name, self._reranker, pools_for(options), DEPTH, options)
        if self._dataset.qrels is None:
            self._label(trials)
        return trials

    def _label(self, trials: Trials) -> None:
        """Ask about every document that some system put on its first page, one at a time."""
        dataset = self._dataset
        pools = {
            key: {
                doc: pool[doc] for results in trials.values() for doc in results[key].order[:DEPTH]
            }
            for key, pool in dataset.pools.items()
        }
        judge = self._config.judge_backend()
        labeller = self._config.reranker_on(judge) if judge else self._reranker
        asking = {"strategy": "pointwise", "autocut": True, "rules": (), "instructions": None}
        asking |= {"prefilter": None, "when": True, "min_results": 0, "explain": False}
        kept = self._rank("labels", labeller, pools, None, asking)
        if any(entry.is_degraded for entry in kept.values()):
            raise RerankError("the model failed to label some documents: run this again to resume")
        dataset.qrels = {
            key: {doc: int(doc in kept[key].order) for doc in pool} for key, pool in pools.items()
        }
        dataset.is_model_labelled = True

    def _rank(
        self,
        label: str,
        reranker: Reranker,
        pools: Pools,
        top_k: int | None,
        options: dict[str, Any],
    ) -> dict[str, Entry]:
        # Without the cache, every latency is a real one.
        options = {"properties": self._dataset.properties, **options, "cache": None}
        paths = paths_read_by(layered(DEFAULTS, options))
        identity = [self._config.model, self._config.judge, top_k, _settings(options)]

        async def rank(key: str, turns: asyncio.Semaphore) -> Entry:
            query, pool = self._dataset.queries[key], pools[key]
            read = {name: [values_at(doc, path) for path in paths] for name, doc in pool.items()}
            stamp = digest(identity, query, read)
            if not (entry := self._journal.get(stamp)):
                async with turns:
                    ranking = await reranker.arerank(query, pool.values(), top_k, **options)
                ids, report = list(pool), ranking.report
                entry = Entry(
                    key=stamp,
                    order=[ids[hit.index] for hit in ranking],
                    status=report.status,
                    seconds=report.seconds,
                    tokens=report.input_tokens + report.output_tokens,
                    cost=report.cost if report.calls else 0,
                )
                self._journal.add(entry)
            advance()
            return entry

        async def rank_all() -> list[Entry]:
            turns = asyncio.Semaphore(self._parallel)
            return await asyncio.gather(*(rank(key, turns) for key in pools))

        with progress_bar(label, len(pools)) as advance:
            return dict(zip(pools, asyncio.run(rank_all()), strict=True))


def _settings(options: dict[str, Any]) -> dict[str, object]:
    """The options in a form that is the same in the next process."""
    checked: dict[str, Any] = dict(layered(DEFAULTS, options))
    names = sorted(options.keys() - _NO_EFFECT_ON_ORDER)
    return {name: getattr(checked[name], "name", checked[name]) for name in names}
