"""Cut a long text down to the part that matches the query."""

import math
import re

from .tokens import UNSPACED, estimate_tokens

_WORD = re.compile(rf"([{UNSPACED}]+)|(?:[^\W{UNSPACED}]|[\u0900-\u0dff])+")
_SENTENCE_END = re.compile(r"[.!?] |[。！？]")
_SPACE = re.compile(r"\s")
_MOST_TERMS = 32
_BLOCKS = 6
"""An excerpt is this many blocks long; matches in the first `_BLOCKS - 2` count."""


def query_terms(query: str) -> tuple[str, ...]:
    """Roughly stemmed words, and character pairs for scripts without spaces."""
    terms: list[str] = []
    for match in _WORD.finditer(query.lower()):
        word = match[0]
        if match[1]:
            terms += [word[start : start + 2] for start in range(max(1, len(word) - 1))]
        elif len(word) > 3:
            terms.append(word[: max(4, len(word) - 4)] if word.isalpha() else word)
        elif len(word) > 1:
            terms.append(word)
    return tuple(sorted(dict.fromkeys(terms), key=len, reverse=True)[:_MOST_TERMS])


def excerpt(text: str, terms: tuple[str, ...], tokens: int) -> str:
    """At most about `tokens` of `text`, with an ellipsis where it was cut."""
    size = estimate_tokens(text)
    if size <= tokens:
        return text
    if tokens <= 1:
        return ""
    width = len(text) * tokens // size
    block = max(1, width // _BLOCKS)
    match = _best_block(text, terms, block) * block
    # The matching part may be in a costlier script than the whole.
    while estimate_tokens(piece := _around(text, match, width)) > tokens + 1:
        width = width * 19 // 20
    return piece


def _around(text: str, match: int, width: int) -> str:
    start = max(0, min(match - width // _BLOCKS, len(text) - width))
    if start:  # Begin at a sentence, or at least a word, that still comes before the match.
        latest = min(match, start + width // _BLOCKS)
        boundary = _SENTENCE_END.search(text, start, latest) or _SPACE.search(text, start, latest)
        start = boundary.end() if boundary else start
    piece = text[start : start + width]
    if start + width < len(text):
        last_space = piece.rfind(" ", -20)
        piece = f"{piece[:last_space] if last_space > 0 else piece}..."
    return f"...{piece}" if start else piece


def _best_block(text: str, terms: tuple[str, ...], block: int) -> int:
    """The block that starts the stretch holding the most, and the rarest, terms."""
    lowered = text.replace("İ", "i").lower()  # The one letter whose lower case is longer.
    blocks = len(text) // block + 1
    scores = [0.0] * blocks
    for term in terms:
        found, position = [], lowered.find(term)
        while position >= 0:
            found.append(position // block)
            position = lowered.find(term, (found[-1] + 1) * block)
        weight = math.log(1 + blocks / len(found)) * min(len(term), 4) if found else 0
        counted = -1
        for index in found:
            # A term counts in full once for each stretch, and a little where a stretch begins.
            for start in range(max(index - (_BLOCKS - 3), counted + 1), index + 1):
                scores[start] += weight
            scores[index] += weight / 10
            counted = index
    return scores.index(max(scores))
