"""Score every passage on its own, in one round."""

from collections.abc import Sequence

from .questions import Outcome, Plan, Question, Rounds, by_score


def pointwise(pool: Sequence[int], plan: Plan) -> Rounds[Outcome]:
    verdicts = yield [Question((passage,)) for passage in pool]
    scores = {
        passage: verdict.score
        for passage, verdict in zip(pool, verdicts, strict=True)
        if verdict and verdict.score is not None
    }
    return Outcome(by_score(pool, scores), len(pool))
