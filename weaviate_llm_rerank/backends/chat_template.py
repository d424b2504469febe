"""Apply a model's chat template, and notice one that leaves our message out."""

from typing import Any

from ..errors import PromptLostError
from ..prompts.messages import Request


def chat_settings(request: Request) -> dict[str, Any]:
    continues = bool(request.prefill)
    return {"continue_final_message": continues, "add_generation_prompt": not continues}


def lost_prompt() -> PromptLostError:
    return PromptLostError(
        "the model's chat template leaves our message out: give the backend its `profile`"
    )


def prompt_ids(tokenizer: Any, request: Request) -> list[int]:
    """The request's tokens, by a Hugging Face tokenizer."""
    if not (request.raw_prompt or tokenizer.chat_template):
        return list(tokenizer.encode(request.text, verbose=False))
    text = request.raw_prompt or tokenizer.apply_chat_template(
        request.messages, tokenize=False, enable_thinking=False, **chat_settings(request)
    )
    if request.prompt.strip() not in text:
        raise lost_prompt()
    return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))
