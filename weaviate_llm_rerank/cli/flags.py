"""Flags that several commands share. Importing this must stay quick, for `--help`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from ..config import Config


def _model(text: str, **more: Any) -> Any:
    return Option(help=text, rich_help_panel="Model", **more)


def _weaviate(text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Weaviate", **more)


def _ranking(text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Ranking", **more)


Model = Annotated[
    str | None, _model("Its name. Without one: a small local model.", envvar="RERANK_MODEL")
]
BaseUrl = Annotated[
    str | None,
    _model(
        "An OpenAI-compatible API. Its key is read from RERANK_API_KEY.", envvar="RERANK_BASE_URL"
    ),
]
Provider = Annotated[
    str | None,
    _model("Where the URL does not tell: vllm, ollama, local...", envvar="RERANK_PROVIDER"),
]
ConfigFile = Annotated[
    Path | None, _model("A TOML or JSON file of settings.", envvar="RERANK_CONFIG")
]

WeaviateUrl = Annotated[str | None, _weaviate("Its URL.", "--weaviate", envvar="WEAVIATE_URL")]
GrpcPort = Annotated[
    int | None, _weaviate("Its gRPC port, if not 50051.", envvar="WEAVIATE_GRPC_PORT")
]
Collection = Annotated[str | None, _weaviate("The collection to search.", "--collection", "-c")]
Tenant = Annotated[str | None, _weaviate("The tenant, in a multi-tenant collection.")]
Search = Annotated[
    str | None, _weaviate("The first stage: hybrid (the default), bm25 or near_text.")
]

Properties = Annotated[
    list[str] | None,
    _ranking("A property that the model may see. Repeat for more.", "--property", "-p"),
]
Candidates = Annotated[int | None, _ranking("Size of the pool.")]
Strategy = Annotated[str | None, _ranking("tournament, sliding, pointwise or pairwise.")]
Instructions = Annotated[
    str | None, _ranking("Preferences, in plain language.", "--instructions", "-i")
]
Rules = Annotated[Path | None, _ranking("A TOML or JSON file of rules.")]
Autocut = Annotated[bool | None, _ranking("Keep only what is relevant.", "--autocut")]
Explain = Annotated[bool | None, _ranking("Give the model's reason for each hit.", "--explain")]
Deadline = Annotated[float | None, _ranking("Seconds for a query.")]

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

_MODEL = {"model": "name", "base_url": "base_url", "provider": "provider"}
_WEAVIATE = {"weaviate": "url"} | {
    name: name for name in ("grpc_port", "collection", "tenant", "search")
}


def configured(flags: dict[str, Any]) -> "Config":
    """The config file, overridden by those of a command's flags that were given."""
    from pydantic import ValidationError

    from ..config import Config, WeaviateConfig
    from ..core.options import NAMES
    from ..errors import ConfigError, describe

    given = {name: value for name, value in flags.items() if value not in (None, [], ())}
    config = Config.load(Path(given["config"]) if "config" in given else None)
    model = {field: given[flag] for flag, field in _MODEL.items() if flag in given}
    weaviate = {field: given[flag] for flag, field in _WEAVIATE.items() if flag in given}
    config.model = config.model.overridden(model)
    try:
        config.weaviate = WeaviateConfig(
            **config.weaviate.model_dump(exclude_unset=True) | weaviate
        )
    except ValidationError as error:
        raise ConfigError(describe(error)) from None
    config.options |= {name: given[name] for name in NAMES & given.keys()}
    return config
