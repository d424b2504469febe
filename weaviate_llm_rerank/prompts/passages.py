"""A document as the model sees it: one line, in which nothing can pass for our own markup."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import cached_property

from ..errors import InputError
from ..values import as_moment, values_at
from .excerpt import excerpt, query_terms
from .tokens import estimate_tokens

MAX_DOCUMENT_CHARS = 10_000_000
_SHORT_CHARS = 160
"""Values up to this length are shown with their label."""

_BRACKETS = str.maketrans("[{［｛【〔⟦]}］｝】〕⟧", "((((((()))))))")
_BRACKET = re.compile(f"[{re.escape(''.join(map(chr, _BRACKETS)))}]")
_TAG_START = re.compile(r"[<＜﹤](?![\s\d=])")
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
_OUR_LABELS = ("Query", "Passage", "Preferences", "Title", "Content", "USER", "ASSISTANT")


def check_size(texts: Sequence[str]) -> None:
    if sum(map(len, texts)) > MAX_DOCUMENT_CHARS:
        raise InputError(f"a document is longer than {MAX_DOCUMENT_CHARS:,} characters")


def one_line(text: str) -> str:
    """Text with no line breaks and nothing that a terminal or a model would act on unseen."""
    if not text.isprintable():
        return " ".join(_INVISIBLE.sub("", text).split())
    return " ".join(text.split()) if "  " in text else text.strip()


def escape(text: str) -> str:
    """Text that cannot forge a number, a block of labels or a chat-template token."""
    text = _BRACKET.sub(lambda found: found[0].translate(_BRACKETS), one_line(text))
    return _TAG_START.sub("‹", text)


@dataclass(frozen=True)
class Passage:
    text: str
    facts: tuple[tuple[str, str], ...] = ()
    """Labels with their short values. Text values are quoted."""

    @cached_property
    def size(self) -> int:
        return estimate_tokens(self.line())

    @cached_property
    def plain(self) -> str:
        """Words only, for cross-encoders and for tables."""
        quoted = [value[1:-1] for _, value in self.facts if value.startswith('"')]
        return " - ".join(filter(None, [*quoted, self.text]))

    def line(self) -> str:
        return f"{_labelled(self.facts)} {self.text}".strip()

    def titled_line(self) -> str:
        """The form that rank_llm's models were trained on, followed by any other labels."""
        facts = dict(self.facts)
        title = facts.pop("title", "").strip('"')
        content = self.text
        if facts and not content:
            content = facts.pop(max(facts, key=lambda label: _text_length(facts[label]))).strip('"')
        line = f"Title: {title} Content: {content}" if title else content
        return f"{line} {_labelled(tuple(facts.items()))}".strip()

    def shortened(self, terms: tuple[str, ...], tokens: int) -> "Passage":
        if self.size <= tokens:
            return self
        facts, text = self.facts, self.text
        allowed = tokens // 2 if text else tokens
        if estimate_tokens(_labelled(facts)) > allowed:
            # Wordy values join the text, where the query picks what stays; dates keep their label.
            wordy = [fact for fact in facts if _text_length(fact[1]) > 30]
            facts = tuple(fact for fact in facts if fact not in wordy)
            text = " ".join([*(value[1:-1] for _, value in wordy), text]).strip()
        while facts and estimate_tokens(_labelled(facts)) > allowed:
            facts = facts[:-1]
        room = tokens - estimate_tokens(_labelled(facts))
        return Passage(excerpt(text, terms, room), facts)


def _labelled(facts: Sequence[tuple[str, str]]) -> str:
    return "{" + ", ".join(f"{label}: {value}" for label, value in facts) + "}" if facts else ""


def _text_length(value: str) -> int:
    return len(value) if value.startswith('"') else 0


class PassageRenderer:
    """Renders the passages for one query."""

    def __init__(
        self,
        query: str,
        properties: Sequence[str],
        now: datetime,
        tokens: int,
        *,
        fixes_encoding: bool,
    ) -> None:
        self.terms = query_terms(query)
        self._properties = properties
        self._now = now
        self._tokens = tokens
        self._fixes_encoding = fixes_encoding
        labels = "|".join(map(re.escape, [*_OUR_LABELS, *properties]))
        self._label = re.compile(rf"\b({labels}) ?:")

    def render(self, document: str | Mapping[str, object]) -> Passage:
        if isinstance(document, str):
            return Passage(self._clean(self._excerpt([document])))
        texts, facts = [], []
        for path in self._properties:
            for label, values in _fields(document, path):
                moments = [as_moment(value) for value in values[:3]]
                if len(moments) == len(values) and all(moments):
                    facts.append((label, ", ".join(map(self._dated, filter(None, moments)))))
                elif len(text := ", ".join(map(str, values))) > _SHORT_CHARS:
                    texts.append(text)
                elif all(isinstance(value, int | float) for value in values):
                    facts.append((label, text))
                elif text.strip():
                    facts.append((label, '"' + self._clean(text).replace('"', "'") + '"'))
        passage = Passage(self._clean(self._excerpt(texts)), tuple(facts))
        return passage.shortened(self.terms, self._tokens)

    def _excerpt(self, texts: list[str]) -> str:
        check_size(texts)
        if len(texts) == 1 and estimate_tokens(texts[0]) <= self._tokens:
            return texts[0]
        # Cut roughly first, so that the costlier steps never see a whole book.
        rough = [" ".join(excerpt(text, self.terms, 8 * self._tokens).split()) for text in texts]
        share = fair_share([estimate_tokens(text) for text in rough], self._tokens)
        return " | ".join(excerpt(text, self.terms, share) for text in rough)

    def _clean(self, text: str) -> str:
        if self._fixes_encoding and ("&" in text or not text.isascii()):
            import ftfy  # Slow to import, and only the trained formats call for it.

            text = ftfy.fix_text(text)
        text = escape(text)
        return self._label.sub(r"\1 -", text) if ":" in text else text

    def _dated(self, moment: datetime) -> str:
        """Models are poor at date arithmetic, so the age is spelt out."""
        age = self._now - moment
        # A time of exactly midnight is a bare date, whose hour is unknown.
        if moment.time() != time() and abs(age) < timedelta(days=2):
            count, unit, none = int(age / timedelta(hours=1)), "hour", "within the hour"
        else:
            count, unit, none = self._now.toordinal() - moment.toordinal(), "day", "today"
        span = f"{abs(count)} {unit}" + ("s" if abs(count) > 1 else "")
        words = none if count == 0 else f"{span} ago" if count > 0 else f"in {span}"
        return f"{moment.date()} ({words})"


def has_dates(documents: Sequence[object], properties: Sequence[str]) -> bool:
    fields = (field for each in documents for path in properties for field in _fields(each, path))
    return any(as_moment(values[0]) for _, values in fields)


def _fields(document: object, path: str, label: str = "") -> Iterator[tuple[str, list[object]]]:
    """The path's values; an object among them counts as one field for each of its keys."""
    label = label or path
    values = values_at(document, path)
    objects = [value for value in values if isinstance(value, Mapping)]
    for key in sorted({key for item in objects for key in item if isinstance(key, str) and key}):
        yield from _fields(objects, key, f"{label}.{re.sub(r'[^0-9A-Za-z_]', '_', key)[:40]}")
    if plain := [value for value in values if not isinstance(value, Mapping)]:
        yield label, plain


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The highest cap at which `sizes` sum to at most `total`: short ones leave room to long."""
    for cut, size in zip(range(len(sizes), 0, -1), sorted(sizes), strict=True):
        if size * cut > total:
            return total // cut
        total -= size
    return max(sizes, default=0)
