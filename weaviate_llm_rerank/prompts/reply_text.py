"""Strip a reply of what is never part of its answer."""

import html
import re
import unicodedata

_THOUGHT_TAGS = r"(?:think(?:ing)?|thought|reasoning|analysis|scratchpad)"
_THOUGHT_END = re.compile(
    rf"</{_THOUGHT_TAGS}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>", re.IGNORECASE
)
_THOUGHT_START = re.compile(
    rf"<{_THOUGHT_TAGS}>|\[THINK\]|◁think▷|<\|channel\|>analysis", re.IGNORECASE
)
_THOUGHT_TAG = re.compile(f"({_THOUGHT_END.pattern})|{_THOUGHT_START.pattern}", re.IGNORECASE)
_DECORATION = re.compile(
    r"[*`$²³¹⁰-₉\u200b\ufeff]|(?<![^\W_])_{1,2}|_{1,2}(?![^\W_])|\\(?=[\[\]>])|</?[A-Za-z_]{1,20}>"
    r"|\\(?:boxed|text)|(?i:\[(?:rank)?(?:start|end)\])"
)
_LOOKALIKES = str.maketrans("【〔】〕、≻›»≺", "[[]],>>><")


def without_thoughts(reply: str) -> str:
    kept: list[str] = []
    position, thinking = 0, False
    for tag in _THOUGHT_TAG.finditer(reply):
        if not thinking:
            # Some chat templates open the thought themselves, so only its end is seen.
            kept = [] if tag[1] else [*kept[-1:], reply[position : tag.start()]]
        position, thinking = tag.end(), not tag[1]
    return "\n".join(kept if thinking else [*kept, reply[position:]])


def answer_text(reply: str) -> str:
    """The reply without thoughts or Markdown, and with plain digits, brackets and arrows."""
    text = (
        html.unescape(without_thoughts(reply).replace("&#", "& #"))
        .replace("\\n", "\n")
        .replace("\r", "")
    )
    text = _DECORATION.sub("", re.sub(r"\\(?:succ|gt|rightarrow|to)\b", ">", text))
    return unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).strip()
