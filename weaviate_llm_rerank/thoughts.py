"""Tell a reasoning model's thoughts from its answer."""

import re

_THOUGHT_TAGS = r"(?:think(?:ing)?|thought|reasoning|analysis|scratchpad)"
_THOUGHT_END = re.compile(
    rf"</{_THOUGHT_TAGS}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>", re.IGNORECASE
)
_THOUGHT_START = re.compile(
    rf"<{_THOUGHT_TAGS}>|\[THINK\]|◁think▷|<\|channel\|>analysis", re.IGNORECASE
)
_THOUGHT_TAG = re.compile(f"({_THOUGHT_END.pattern})|{_THOUGHT_START.pattern}", re.IGNORECASE)


def without_thoughts(reply: str) -> str:
    kept: list[str] = []
    position, thinking = 0, False
    for tag in _THOUGHT_TAG.finditer(reply):
        if not thinking:
            # Some chat templates open the thought themselves, so only its end is seen.
            kept = [] if tag[1] else [*kept[-1:], reply[position : tag.start()]]
        position, thinking = tag.end(), not tag[1]
    return "\n".join(kept if thinking else [*kept, reply[position:]])
