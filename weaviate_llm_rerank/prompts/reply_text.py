"""Strip a reply of what is never part of its answer."""

import html
import re
import unicodedata

from .thoughts import without_thoughts

_DECORATION = re.compile(
    r"[*`$²³¹⁰-₉\u200b\ufeff]|(?<![^\W_])_{1,2}|_{1,2}(?![^\W_])|\\(?=[\[\]>])|</?[A-Za-z_]{1,20}>"
    r"|\\(?:boxed|text)|(?i:\[(?:rank)?(?:start|end)\])"
)
_LOOKALIKES = str.maketrans("【〔】〕、≻›»≺", "[[]],>>><")


def answer_text(reply: str) -> str:
    """The reply without thoughts or Markdown, and with plain digits, brackets and arrows."""
    text = (
        html.unescape(without_thoughts(reply).replace("&#", "& #"))
        .replace("\\n", "\n")
        .replace("\r", "")
    )
    text = _DECORATION.sub("", re.sub(r"\\(?:succ|gt|rightarrow|to)\b", ">", text))
    return unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).strip()
