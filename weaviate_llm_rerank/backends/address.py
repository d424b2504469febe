"""Decide where passages go, and which key may go with them."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..errors import ConfigError
from .providers import PROVIDERS

NO_KEY = "none"
"""Sent where there is no key, since the SDK insists on one."""

_NOT_AT_OPENAI = re.compile(
    r"(?!ft:).*[:/]|claude|gemini|gemma|llama|qwen|mistral|mixtral|deepseek|grok|phi|gpt-oss", re.I
)


@dataclass(frozen=True)
class Address:
    url: str
    provider: str
    key: str | None = field(repr=False)
    is_named: bool
    """False if this is OpenAI's address only because no other was given."""


def owner_of(url: str) -> str | None:
    """The provider that the URL's host or port belongs to."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        raise ConfigError("base_url is not a valid URL") from None
    if parts.scheme not in ("http", "https") or not host:
        raise ConfigError("base_url must start with http:// or https://")
    for name, provider in PROVIDERS.items():
        owns_host = any(f".{host}".endswith(f".{domain}") for domain in provider.domains)
        if owns_host or (port and port == provider.port):
            return name
    return None


def default_url(provider: str | None) -> str | None:
    """Where a provider is if no URL is given. With no provider either, that is OpenAI."""
    if provider in (None, "openai"):
        return os.environ.get("OPENAI_BASE_URL") or PROVIDERS["openai"].url
    return PROVIDERS[provider].url if provider in PROVIDERS else None


def resolve(model: str, base_url: str | None, provider: str | None, api_key: str | None) -> Address:
    if provider is not None and provider not in PROVIDERS:
        raise ConfigError(f"unknown provider {provider!r}: choose from {', '.join(PROVIDERS)}")
    if (url := default_url(provider) if base_url is None else base_url) is None:
        raise ConfigError(f"the provider {provider!r} has no fixed address: give base_url")
    is_named = bool(base_url or provider or os.environ.get("OPENAI_BASE_URL"))
    if not is_named and url and _NOT_AT_OPENAI.match(model):
        raise ConfigError(f"{model!r} is not one of OpenAI's models: give its provider or base_url")

    owner = owner_of(url)
    # `provider` describes a server, and cannot make it a hosted provider's own.
    key_owner = owner or (provider if provider and PROVIDERS[provider].self_hosted else "generic")
    key = api_key or os.environ.get(PROVIDERS[key_owner].key_variable or "")
    if base_url is None and provider in (None, "openai"):
        key = key or os.environ.get("OPENAI_API_KEY")  # As in the SDK, it follows OPENAI_BASE_URL.
    return Address(url, provider or owner or "generic", key, is_named)
