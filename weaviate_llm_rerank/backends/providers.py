"""How OpenAI-compatible servers differ. A wrong guess is mended by the first HTTP 400."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..errors import ConfigError
from .base import Price


@dataclass(frozen=True, kw_only=True)
class Provider:
    domains: tuple[str, ...] = ()
    port: int | None = None
    key_variable: str | None = None
    """The only environment variable whose key may be sent to this provider."""
    cap_names: tuple[str, ...] = ("max_tokens", "max_completion_tokens")
    """Names for the cap on output tokens, in the order to try them."""
    logprobs: bool = True
    context: int | None = None
    self_hosted: bool = False
    settings: Mapping[str, object] = field(default_factory=dict)


_NEW_CAP_FIRST = ("max_completion_tokens", "max_tokens")

PROVIDERS = {
    "generic": Provider(),
    "openai": Provider(
        domains=("api.openai.com",),
        key_variable="OPENAI_API_KEY",
        cap_names=_NEW_CAP_FIRST,
        # Automatic cache writes cost extra, and our prompts seldom share a long prefix.
        settings={"prompt_cache_options": {"mode": "explicit"}},
    ),
    "azure": Provider(
        domains=("openai.azure.com", "services.ai.azure.com", "cognitiveservices.azure.com"),
        key_variable="AZURE_OPENAI_API_KEY",
        cap_names=_NEW_CAP_FIRST,
    ),
    "vllm": Provider(
        key_variable="VLLM_API_KEY",
        self_hosted=True,
        settings={"chat_template_kwargs": {"enable_thinking": False}},
    ),
    # Ollama drops the start of a prompt that passes its context, 4,096 tokens on most machines.
    "ollama": Provider(port=11434, cap_names=("max_tokens",), context=4096, self_hosted=True),
    "llama.cpp": Provider(self_hosted=True),
    "openrouter": Provider(domains=("openrouter.ai",), key_variable="OPENROUTER_API_KEY"),
    "gemini": Provider(
        domains=("generativelanguage.googleapis.com",),
        key_variable="GEMINI_API_KEY",
        logprobs=False,
    ),
    "anthropic": Provider(
        domains=("api.anthropic.com",), key_variable="ANTHROPIC_API_KEY", logprobs=False
    ),
    "groq": Provider(domains=("api.groq.com",), key_variable="GROQ_API_KEY", logprobs=False),
}


def choose_provider(base_url: str, name: str | None) -> Provider:
    """The named provider, else the one that owns the URL's host or port."""
    try:
        url = urlsplit(base_url)
        host, port = url.hostname, url.port
    except ValueError:
        raise ConfigError("base_url is not a valid URL") from None
    if url.scheme not in ("http", "https") or not host:
        raise ConfigError("base_url must start with http:// or https://")
    if name is not None:
        if name not in PROVIDERS:
            raise ConfigError(f"unknown provider {name!r}: choose from {', '.join(PROVIDERS)}")
        return PROVIDERS[name]
    for provider in PROVIDERS.values():
        owns_host = any(f".{host}".endswith(f".{domain}") for domain in provider.domains)
        if owns_host or (port and port == provider.port):
            return provider
    return PROVIDERS["generic"]


def list_price(model: str, base_url: str) -> Price | None:
    """The price in genai-prices' bundled list: at this provider, else at the model's maker."""
    from genai_prices import Usage, calc_price

    def per_million(url: str | None, **tokens: int) -> float:
        return float(calc_price(Usage(**tokens), model, provider_api_url=url).total_price) * 1000

    for url in (base_url, None):
        try:
            return Price(
                per_million(url, input_tokens=1000),
                per_million(url, output_tokens=1000),
                per_million(url, input_tokens=1000, cache_read_tokens=1000),
            )
        except LookupError:
            continue
    return None
