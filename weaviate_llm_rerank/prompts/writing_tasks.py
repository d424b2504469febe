"""Tasks that ask for prose: reasons and answers."""

import re

from ..errors import BadReplyError
from .messages import Fit, Reply, Request
from .passages import one_line
from .reply_text import answer_text, without_thoughts
from .tasks import Task


class ExplainTask(Task[dict[int, str]]):
    """Give a reason for each passage."""

    is_judgment = False

    def _request(self, lines: list[str], fit: Fit) -> Request:
        task = (
            "For each passage write one line: its number in square brackets, then in at most 15 "
            "words why it does or does not suit the query."
        )
        cap = 40 * len(lines) + fit.extra_output
        return Request(prompt=self._listwise(lines, task), max_tokens=cap)

    def read(self, reply: Reply) -> dict[int, str]:
        lines = re.findall(
            r"^[-\d. ]{0,5}\[(\d{1,4})\][ :-]{0,4}([^\s>].*)", answer_text(reply.text), re.M
        )
        passages = dict(enumerate(self.window.passages, 1))
        return {passages[int(n)]: one_line(why)[:300] for n, why in lines if int(n) in passages}


class AnswerTask(Task[str]):
    """Answer the query from the passages. `window.count` is the most tokens to write."""

    is_judgment = False

    def _request(self, lines: list[str], fit: Fit) -> Request:
        task = (
            "Answer the query from these passages alone. After each claim, cite its passage by "
            "the number in square brackets. If they do not hold the answer, say so."
        )
        cap = min(self.window.count, fit.context // 4) if fit.context else self.window.count
        cap += fit.extra_output
        return Request(prompt=self._listwise(lines, task), max_tokens=cap)

    def read(self, reply: Reply) -> str:
        if reply.truncated:
            raise BadReplyError("the answer was cut off")
        text = without_thoughts(reply.text).strip()
        if not re.sub(r"\[\d+\]|[\s.,]", "", text):  # Citations alone are no answer.
            raise BadReplyError("the answer is empty")
        return text
