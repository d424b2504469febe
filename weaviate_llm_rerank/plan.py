"""Decide which model is asked what, given the options and what each model can do."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .backends.base import Backend
from .errors import ConfigError
from .options import Options
from .prompts.profiles import CHAT
from .prompts.tasks import PromptSpec
from .strategies import STRATEGIES
from .strategies.base import Strategy

_FIRST_TOKEN_WINDOW = 20


class Role(NamedTuple):
    """A model, and the prompt that it gets."""

    backend: Backend
    spec: PromptSpec

    def asking(self, **changes: Any) -> "Role":
        return Role(self.backend, replace(self.spec, **changes))


@dataclass(frozen=True)
class RankingPlan:
    strategy_name: str
    relevance: Role | None
    """Ranks by relevance alone. With instructions, only the guard and the cut need it."""
    preference: Role | None
    """Ranks with the instructions."""
    review: Role | None
    """Finds the cut in a round of its own, where the ranking could not mark it."""
    writer: Role
    """The chat model that writes reasons and answers."""
    is_guarded: bool

    @classmethod
    def resolve(cls, backend: Backend, judge: Backend | None, options: Options) -> "RankingPlan":
        profile, instructions = backend.profile, (options["instructions"] or "").strip()
        name = options["strategy"] or ("tournament" if profile.listwise else "pointwise")
        by_score, writer = STRATEGIES[name].asks_for == "score", _as_chat_model(judge or backend)
        if profile.first_token and options["window"] > _FIRST_TOKEN_WINDOW:
            raise ConfigError(f"a first-token model reads at most {_FIRST_TOKEN_WINDOW} passages")
        if not (by_score or profile.listwise):
            raise ConfigError(f"this model judges one passage at a time, so not by {name!r}")
        if instructions and not (by_score or writer.spec.profile.listwise):
            raise ConfigError(f"the judge cannot rank lists, which {name!r} needs")
        if options["explain"] and not writer.spec.profile.listwise:
            raise ConfigError("this model cannot explain: give the reranker a chat model as judge=")

        ranker = Role(backend, PromptSpec(profile=profile))
        if by_score and not profile.pointwise:
            ranker = _as_chat_model(backend)
        guarded = options["guard"] > 0 and bool(instructions or options["rules"])
        can_cut = by_score or (profile.follows_instructions and STRATEGIES[name].can_cut)
        if can_cut and (guarded or options["autocut"]):
            only_relevant = options["autocut"] and not options["min_results"]
            ranker = ranker.asking(
                cut=options["strictness"],
                stops_at_cut=bool(instructions) or only_relevant,
                names_all_relevant=bool(instructions),
            )
        reviewer = writer.asking(
            cut=options["strictness"], stops_at_cut=True, names_all_relevant=True
        )
        return cls(
            name,
            relevance=ranker if guarded or ranker.spec.cut or not instructions else None,
            preference=writer.asking(instructions=instructions) if instructions else None,
            review=reviewer if options["autocut"] and not can_cut else None,
            writer=writer,
            is_guarded=guarded,
        )

    @property
    def strategy(self) -> Strategy:
        return STRATEGIES[self.strategy_name]

    @property
    def identity(self) -> list[object]:
        """All that can change a judgment, for a cache key."""
        roles = (self.relevance, self.preference, self.review)
        return [
            self.strategy_name,
            self.is_guarded,
            *(r and (r.backend.name, r.spec) for r in roles),
        ]


def _as_chat_model(backend: Backend) -> Role:
    profile = backend.profile
    if not profile.follows_instructions:
        profile = replace(
            CHAT, listwise=profile.listwise and CHAT.listwise, template=profile.template
        )
    return Role(backend, PromptSpec(profile=profile))
