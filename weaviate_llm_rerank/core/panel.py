"""Decide who is asked what, given the options and what each model can do."""

from dataclasses import dataclass, replace

from ..backends.base import Backend
from ..errors import ConfigError
from ..profiles import CHAT
from ..prompts.tasks import Brief
from .options import Options

_FIRST_TOKEN_WINDOW = 20


@dataclass(frozen=True)
class Panel:
    strategy: str
    relevance: Brief | None
    preference: Brief | None
    review: Brief | None
    """Finds the cut in a round of its own, where the ranking could not mark it."""
    writer: Brief
    """Whoever can follow a plain request."""
    is_guarded: bool

    @classmethod
    def seat(cls, backend: Backend, judge: Backend | None, options: Options) -> "Panel":
        profile = backend.profile
        strategy = options["strategy"] or ("tournament" if profile.listwise else "pointwise")
        if profile.first_token and options["window"] > _FIRST_TOKEN_WINDOW:
            raise ConfigError(f"a first-token model reads at most {_FIRST_TOKEN_WINDOW} passages")
        ranker = Brief(backend=backend, profile=profile)
        writer = _plain_brief(judge or backend)
        if strategy == "pointwise" and not profile.pointwise:
            ranker = _plain_brief(backend)
        elif strategy != "pointwise" and not profile.listwise:
            raise ConfigError(f"this model judges one passage at a time, so not by {strategy!r}")

        instructions, cut = (options["instructions"] or "").strip(), options["strictness"]
        if instructions and strategy != "pointwise" and not writer.profile.listwise:
            raise ConfigError(f"the judge cannot rank lists, which {strategy!r} needs")
        if options["explain"] and not writer.profile.listwise:
            raise ConfigError("this model cannot explain: give the reranker a chat model as judge=")

        guarded = options["guard"] > 0 and bool(instructions or options["rules"])
        can_mark = strategy == "pointwise" or (
            profile.follows_instructions and strategy != "pairwise"
        )
        if can_mark and (guarded or options["autocut"]):
            only_relevant = options["autocut"] and not options["min_results"]
            ranker = replace(
                ranker,
                cut=cut,
                stops_at_cut=bool(instructions) or only_relevant,
                names_all_relevant=bool(instructions),
            )
        reviewer = replace(writer, cut=cut, stops_at_cut=True, names_all_relevant=True)
        return cls(
            strategy,
            relevance=ranker if guarded or ranker.cut or not instructions else None,
            preference=replace(writer, instructions=instructions) if instructions else None,
            review=reviewer if options["autocut"] and not can_mark else None,
            writer=writer,
            is_guarded=guarded,
        )

    def identity(self) -> list[object]:
        """All that can change a verdict, for the cache's key."""
        briefs = (self.relevance, self.preference, self.review)
        return [self.strategy, self.is_guarded, *(brief and brief.key for brief in briefs)]


def _plain_brief(backend: Backend) -> Brief:
    profile = backend.profile
    if not profile.follows_instructions:
        profile = replace(CHAT, listwise=profile.listwise and CHAT.listwise)
    return Brief(backend=backend, profile=profile)
