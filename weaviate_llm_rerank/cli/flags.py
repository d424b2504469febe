"""Flags that several commands share. Importing this must stay quick, for `--help`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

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
    _model("anthropic, gemini, groq, ollama, vllm, local...", envvar="RERANK_PROVIDER"),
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


def configured(context: Context) -> "Config":
    """The config file, overridden by the environment, and then by the command's flags."""
    from ..config import Config, ModelConfig, WeaviateConfig
    from ..core.options import NAMES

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
