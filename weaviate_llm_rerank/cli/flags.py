"""Flags that several commands share. Importing this must stay quick, for `--help`."""

import os
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from ..strategies import STRATEGIES

if TYPE_CHECKING:
    from ..config import Config


def _model(text: str, variable: str) -> Any:
    return Option(help=text, rich_help_panel="Model", envvar=variable)


def _weaviate(text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Weaviate", **more)


def _ranking(text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Ranking", **more)


_FLAGS: dict[str, tuple[Any, Any]] = {
    "properties": (
        list[str],
        _ranking("A property that the model may see. Repeat for more.", "--property", "-p"),
    ),
    "candidates": (int, _ranking("Size of the pool.")),
    "deadline": (float, _ranking("Seconds for a query.")),
    "rules": (Path, _ranking("A TOML or JSON file of rules.")),
    "strategy": (str, _ranking(f"One of {', '.join(STRATEGIES)}.")),
    "instructions": (str, _ranking("Preferences, in plain language.", "--instructions", "-i")),
    "autocut": (bool, _ranking("Keep only what is relevant.", "--autocut")),
    "explain": (bool, _ranking("Give the model's reason for each hit.", "--explain")),
    "weaviate": (str, _weaviate("Its URL.", "--weaviate", envvar="WEAVIATE_URL")),
    "grpc_port": (int, _weaviate("Its gRPC port, if not 50051.", envvar="WEAVIATE_GRPC_PORT")),
    "collection": (str, _weaviate("The collection to search.", "--collection", "-c")),
    "tenant": (str, _weaviate("The tenant, in a multi-tenant collection.")),
    "search": (str, _weaviate("The first stage: hybrid (the default), bm25 or near_text.")),
    "model": (str, _model("Its name. Without one: a small local model.", "RERANK_MODEL")),
    "base_url": (
        str,
        _model("An OpenAI-compatible API. Its key is read from RERANK_API_KEY.", "RERANK_BASE_URL"),
    ),
    "provider": (str, _model("anthropic, gemini, groq, ollama, vllm, local...", "RERANK_PROVIDER")),
    "config": (Path, _model("A TOML or JSON file of settings.", "RERANK_CONFIG")),
}
CONNECTION = ("weaviate", "grpc_port")
COLLECTION = (*CONNECTION, "collection", "tenant")
POOL = (*COLLECTION, "search", "properties", "candidates", "deadline")
RANKING = ("properties", "deadline", "rules", "strategy", "instructions", "autocut", "explain")

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

_MODEL = {"model": "name", "base_url": "base_url", "provider": "provider"}
_WEAVIATE = {"weaviate": "url"} | {
    name: name for name in ("grpc_port", "collection", "tenant", "search")
}


def with_settings(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these flags and the model's, as one `Config` in its first argument."""
    shared = [
        Parameter(
            name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
        )
        for name, (kind, option) in _FLAGS.items()
        if name in (*names, *_MODEL, "config")
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        _, *own = signature(command).parameters.values()

        def run(context: Context, **values: Any) -> None:
            command(_configured(context), **{each.name: values[each.name] for each in own})

        first = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD, annotation=Context)
        vars(run)["__signature__"] = Signature([first, *own, *shared])
        run.__name__, run.__doc__, run.__annotations__ = command.__name__, command.__doc__, {}
        return run

    return decorate


def _configured(context: Context) -> "Config":
    """The config file, overridden by the environment, and then by the command's flags."""
    from ..config import Config, ModelConfig, WeaviateConfig
    from ..options import NAMES

    given = {name: value for name, value in context.params.items() if value not in (None, [], ())}
    config = Config.load(Path(given["config"]) if "config" in given else None)
    config.options |= {name: given[name] for name in NAMES & given.keys()}

    def fields(names: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
        """What the environment says of a server, and what flags say instead."""
        exported = {
            names[flag.name]: value
            for flag in context.command.params
            if flag.name in names and (value := os.environ.get(str(flag.envvar)))
        }
        sources = {flag: context.get_parameter_source(flag) for flag in names.keys() & given}
        typed = [
            flag for flag, source in sources.items() if source and source.name == "COMMANDLINE"
        ]
        return exported, {names[flag]: given[flag] for flag in typed}

    # A key in the environment belongs with the server in the environment, if one is named there.
    exported, typed = fields(_MODEL)
    config.model = config.model.overridden(exported).overridden(typed)
    if ModelConfig(**exported).is_replaced_by(config.model):
        config.model.withhold("RERANK_API_KEY")
    exported, typed = fields(_WEAVIATE)
    config.weaviate = config.weaviate.overridden(exported).overridden(typed)
    if WeaviateConfig().overridden(exported).is_replaced_by(config.weaviate):
        config.weaviate.withhold("WEAVIATE_API_KEY")
    return config
