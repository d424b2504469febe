"""Rerank Weaviate results with an LLM."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import errors as errors

if TYPE_CHECKING:
    from .backends.base import (
        Backend as Backend,
        Price as Price,
        Reply as Reply,
        Request as Request,
    )
    from .backends.function import FunctionBackend as FunctionBackend
    from .backends.local import LocalBackend as LocalBackend
    from .backends.openai import OpenAIBackend as OpenAIBackend
    from .backends.vllm import VLLMBackend as VLLMBackend
    from .backends.vllm_engine import VLLMEngineBackend as VLLMEngineBackend
    from .collection.results import (
        RerankedGroupByReturn as RerankedGroupByReturn,
        RerankedReturn as RerankedReturn,
    )
    from .collection.wrapper import (
        RerankedCollection as RerankedCollection,
        RerankedCollectionAsync as RerankedCollectionAsync,
    )
    from .core.answering import Answer as Answer
    from .core.options import Options as Options
    from .core.ranking import Hit as Hit, Ranking as Ranking
    from .core.report import Report as Report
    from .core.rules import (
        Bury as Bury,
        Demote as Demote,
        Pin as Pin,
        Prefer as Prefer,
        Recency as Recency,
        load_rules as load_rules,
    )
    from .errors import RerankError as RerankError
    from .execution.budget import Budget as Budget
    from .execution.cache import (
        Cache as Cache,
        MemoryCache as MemoryCache,
        RedisCache as RedisCache,
    )
    from .execution.terms import Exchange as Exchange
    from .prefilters import CrossEncoder as CrossEncoder, RerankEndpoint as RerankEndpoint
    from .profiles import Profile as Profile
    from .reranker import Reranker as Reranker
else:
    # Names load on first use: the SDKs take a second to import, and `--help` needs neither.
    _EXPORTS = {
        "backends.base": ["Backend", "Price", "Reply", "Request"],
        "backends.function": ["FunctionBackend"],
        "backends.local": ["LocalBackend"],
        "backends.openai": ["OpenAIBackend"],
        "backends.vllm": ["VLLMBackend"],
        "backends.vllm_engine": ["VLLMEngineBackend"],
        "collection.results": ["RerankedGroupByReturn", "RerankedReturn"],
        "collection.wrapper": ["RerankedCollection", "RerankedCollectionAsync"],
        "core.answering": ["Answer"],
        "core.options": ["Options"],
        "core.ranking": ["Hit", "Ranking"],
        "core.report": ["Report"],
        "core.rules": ["Bury", "Demote", "Pin", "Prefer", "Recency", "load_rules"],
        "errors": ["RerankError"],
        "execution.budget": ["Budget"],
        "execution.cache": ["Cache", "MemoryCache", "RedisCache"],
        "execution.terms": ["Exchange"],
        "prefilters": ["CrossEncoder", "RerankEndpoint"],
        "profiles": ["Profile"],
        "reranker": ["Reranker"],
    }
    _MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted([*_MODULE_OF, "errors"])

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)

    def __dir__():
        return __all__
