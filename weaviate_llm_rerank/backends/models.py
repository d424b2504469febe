"""What current models accept, and how to make each think as little as it can. Data only.

Checked on 2027-01-03 against the SDKs of OpenAI (3.77), Anthropic (2.25), Google (3.12) and Groq
(1.7), Ollama's source (0.40.4), and the tables of LiteLLM (1.115) and pydantic-ai (2.85). No hosted
API was called. A fact that has gone stale costs a refused call, from which the reranker learns.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from .providers import PROVIDERS


@dataclass(frozen=True, kw_only=True)
class Model:
    effort: str | None = None
    """The lowest `reasoning_effort` that it takes."""
    thinking: str | None = None
    """The `thinking.type` that turns Anthropic's thinking off."""
    thinks: bool = False
    """It may think even so, and needs room for that."""
    temperature: Literal["always", "unless thinking", "never"] = "always"
    top_logprobs: int = 0
    """The most that it gives; 0 is none."""
    cap_name: str | None = None
    """What it calls the cap on output tokens, whoever serves it."""
    least_cap: int = 1
    bills_cache_writes: bool = False
    is_known: bool = True


_GPT = Model(cap_name="max_completion_tokens", top_logprobs=20)
_GPT_5 = replace(_GPT, effort="none", temperature="unless thinking", top_logprobs=5, least_cap=16)
_GPT_6 = replace(_GPT_5, bills_cache_writes=True)
_REASONER = replace(_GPT, effort="low", thinks=True, temperature="never", top_logprobs=0)
_CLAUDE = Model(temperature="never")
_THINKER = Model(effort="low", thinks=True)

# The first pattern wins. It must match a whole name, or the part before a "-" or a ":".
_MODELS = {
    "openai": {
        r"gpt-4o|gpt-4\.1|gpt-5-chat": _GPT,
        r"gpt-5\.[123]-chat": replace(_REASONER, effort=None),
        r"gpt-5\.[1245]": _GPT_5,
        r"gpt-5\.6|gpt-6-(luna|sol)|gpt-6\.1-terra": _GPT_6,
        r"gpt-6(\.[23])?-astra|gpt-6\.[12]-sol": replace(_REASONER, bills_cache_writes=True),
        r"gpt-5": replace(_REASONER, effort="minimal"),
        r"o[134]": _REASONER,
    },
    "anthropic": {
        r"claude-(opus-5-[56]|sonnet-5-6|fable|mythos)": replace(_CLAUDE, thinks=True),
        r"claude-sonnet-5-5": replace(_CLAUDE, thinking="between_tools"),
        r"claude-haiku-5-5|claude-(sonnet|opus)-5$": replace(_CLAUDE, thinking="disabled"),
        r"claude-opus-4-[78]": _CLAUDE,
        r"claude-(haiku|sonnet|opus)-4-[56]": Model(temperature="unless thinking"),
    },
    "gemini": {
        r"gemini-2\.5-flash": Model(effort="none"),
        r"gemini-(3|3\.[156])-flash": replace(_THINKER, effort="minimal"),
        r"gemini-(2\.5-pro|3\.1-pro|3\.[78]-flash|4)": _THINKER,
    },
    "groq": {
        r"openai/gpt-oss": _THINKER,
        r"qwen/qwen3[\d.]*": Model(effort="none"),
        r"(meta-llama/)?llama": Model(),
    },
    "ollama": {r"gpt-oss": _THINKER},
}
_SAME_BEHIND_ANY_GATEWAY = ("openai", "anthropic", "gemini")

# A model that is not listed is taken to be like its provider's newest.
_UNLISTED = {
    "openai": _GPT_6,
    "azure": replace(_GPT, top_logprobs=5, least_cap=16),
    "anthropic": replace(_CLAUDE, thinks=True),
    "gemini": _THINKER,
    "groq": Model(),
    "ollama": Model(effort="none", top_logprobs=20),  # Models that cannot think accept it too.
    "vllm": Model(top_logprobs=20),
    "llama.cpp": Model(top_logprobs=20),
}


def facts_about(model: str, provider: str) -> Model:
    makers = () if PROVIDERS[provider].self_hosted else _SAME_BEHIND_ANY_GATEWAY
    name = model.removeprefix("models/").removeprefix("ft:")
    for maker in (provider, *makers):
        for pattern, facts in _MODELS.get(maker, {}).items():
            if re.match(rf"({pattern})($|[-:])", name):
                return facts
    return replace(_UNLISTED.get(provider, Model(top_logprobs=5)), is_known=False)
