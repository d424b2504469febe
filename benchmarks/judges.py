"""Simulated judges. Each feels `opinion + position effect + noise` for a passage, in points."""

import random
import re
from dataclasses import dataclass
from functools import cache

# Fitted to RankVicuna's recorded replies (castorini/rank_llm), in units of the passing noise.
POSITION_EFFECT = [0.65, 0.21, 0.04, -0.14, -0.05, -0.09, -0.10, -0.25, -0.20, 0.08]
POSITION_EFFECT += [0.53, 0.38, 0.34, 0.12, 0.08, -0.03, -0.18, -0.17, -0.36, -0.87]
TOP_GRADE_WORTH = 3.75  # Puts the sliding window near RankZephyr's published nDCG.
NO_OPINION = -2
NO_SCORE = 15

# A capable model's scores rise by about 18 for each of NIST's grades, which is 1.25 units.
POINTS_PER_UNIT, POINTS_AT_ZERO = 18 / 1.25, 30
COARSE_SCORES = (0, 30, 60, 90)

_COUNT = re.compile(r"the top (\d+) (?:of|that)")
_FLOOR = re.compile(r"that scores? (\d+) or more")


@dataclass(frozen=True)
class Noise:
    passing: float
    """For each passage in each call."""
    of_call: float
    """Shared by a call's passages."""


NOISE = {
    "steady": Noise(3, 2.5),
    "coarse": Noise(3, 2.5),
    "noisy": Noise(POINTS_PER_UNIT, 0.4 * POINTS_PER_UNIT),
    "vicuna": Noise(POINTS_PER_UNIT, 0.4 * POINTS_PER_UNIT),
}


class Judges:
    """Steady and coarse hold a model's recorded `scores`; noisy, the grades; vicuna, `opinions`."""

    def __init__(self, qrels, scores, opinions):
        self._qrels, self._scores, self._opinions = qrels, scores, opinions
        self._top_grade = max(max(grades.values()) for grades in qrels.values())

    @cache  # noqa: B019 - the judges live as long as their process
    def _opinion(self, judge, seed, query, document):
        if judge in ("steady", "coarse"):
            return self._scores.get(query, {}).get(document, NO_SCORE)
        if judge == "vicuna":
            units = self._opinions.get(query, {}).get(document, NO_OPINION)
        else:
            units = TOP_GRADE_WORTH * self._qrels[query].get(document, 0) / self._top_grade
            units += random.Random(f"{seed} {query} {document}").gauss(0, 1)
        return POINTS_AT_ZERO + POINTS_PER_UNIT * units

    def feel(self, judge, seed, query, shown, prompt):
        """Points by name, for `shown`, which gives each name's document."""
        noise, chance = NOISE[judge], random.Random(f"{seed} {prompt}")
        offset = chance.gauss(0, noise.of_call)
        return {
            name: self._opinion(judge, seed, query, document)
            + noise.passing * (POSITION_EFFECT[slot * 20 // len(shown)] + chance.gauss(0, 1))
            + offset
            for slot, (name, document) in enumerate(shown.items())
        }


def score(judge, points):
    if judge == "coarse":
        return min(COARSE_SCORES, key=lambda level: abs(level - points))
    return max(0, min(99, round(points)))


def reply(judge, felt, prompt):
    """What the prompt asks for, in any contestant's format."""
    order = sorted(felt, key=lambda name: -felt[name])
    if "Doc: 9, Relevance: 7" in prompt:
        grades = {name: max(1, round(score(judge, felt[name]) / 10)) for name in order}
        return "\n".join(f"Doc: {n}, Relevance: {g}" for n, g in grades.items() if g > 2)
    task = prompt.rpartition("\n")[2]
    if count := _COUNT.search(task):
        order = order[: int(count[1])]
    if floor := _FLOOR.search(task):
        fit = ":50" if ":fit" in task else ""  # It has no preferences: this is to count tokens.
        scores = {name: score(judge, felt[name]) for name in order}
        pairs = [f"{name}:{value}{fit}" for name, value in scores.items() if value >= int(floor[1])]
        return " ".join(pairs) or "NONE"
    return " > ".join(f"[{name}]" for name in order)
