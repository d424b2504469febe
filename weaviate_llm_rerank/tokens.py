"""Token counts without a tokenizer."""

import re

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts in which spaces do not separate words or their endings, as a regex range."""

_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")


def estimate_tokens(text: str) -> int:
    """About four characters a token in English; scripts with wider characters cost more."""
    extra_bytes = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return int(len(text) / 4 + extra_bytes * 0.45) + 1


def fewest_tokens(text: str) -> int:
    """A count that no real tokenizer goes under."""
    unspaced = 0 if text.isascii() else sum(map(len, _UNSPACED_RUN.findall(text)))
    return int(max(text.count(" ") * 0.8, unspaced * 0.3))
