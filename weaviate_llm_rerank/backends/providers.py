"""Where each provider is, which key is its own, and how its API differs. Data only."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Provider:
    url: str | None = None
    """Its address, where it has just one."""
    domains: tuple[str, ...] = ()
    port: int | None = None
    key_variable: str | None = None
    """The only environment variable whose key may be sent to this provider."""
    self_hosted: bool = False
    cap_name: str = "max_tokens"
    """What it calls the cap on output tokens."""
    context: int | None = None
    settings: Mapping[str, object] = field(default_factory=dict)


_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}

PROVIDERS = {
    "generic": Provider(),
    "openai": Provider(
        url="https://api.openai.com/v1",
        domains=("api.openai.com",),
        key_variable="OPENAI_API_KEY",
        cap_name="max_completion_tokens",
    ),
    "azure": Provider(
        domains=("openai.azure.com", "services.ai.azure.com", "cognitiveservices.azure.com"),
        key_variable="AZURE_OPENAI_API_KEY",
        cap_name="max_completion_tokens",
    ),
    "anthropic": Provider(
        url="https://api.anthropic.com/v1",
        domains=("api.anthropic.com",),
        key_variable="ANTHROPIC_API_KEY",
    ),
    "gemini": Provider(
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        domains=("generativelanguage.googleapis.com",),
        key_variable="GEMINI_API_KEY",
    ),
    "groq": Provider(
        url="https://api.groq.com/openai/v1",
        domains=("api.groq.com",),
        key_variable="GROQ_API_KEY",
    ),
    "openrouter": Provider(
        url="https://openrouter.ai/api/v1",
        domains=("openrouter.ai",),
        key_variable="OPENROUTER_API_KEY",
    ),
    # Ollama drops the start of a prompt that passes its context, 4,096 tokens on most machines.
    "ollama": Provider(url="http://localhost:11434/v1", port=11434, self_hosted=True, context=4096),
    "vllm": Provider(
        url="http://localhost:8000/v1",
        key_variable="VLLM_API_KEY",
        self_hosted=True,
        settings=_NO_THINKING,
    ),
    # It has no default address here, since its usual port, 8080, is also Weaviate's.
    "llama.cpp": Provider(self_hosted=True, settings=_NO_THINKING),
}
