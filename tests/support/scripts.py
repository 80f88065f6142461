"""Made-up scores for an exchange, and the method's verdict on them, worked out plainly."""

import math
from dataclasses import dataclass

from hypothesis import strategies as st

from sluicegate.cascade.rules import Rules, Thresholds

POLICIES = ("a", "b")
RULES = Rules(
    request={"a": Thresholds(1, 3), "b": Thresholds(2, 3.5)},
    response={"a": Thresholds(2, 3), "b": Thresholds(1, 3.5)},
    checkpoint_every=4,
)


@dataclass(frozen=True)
class Script:
    probe: list
    """Position 0 is the request."""
    classifier: list
    """What a review at each position would return."""
    whole: bool = True

    def expected(self):
        """The verdict, the position of a block, and how many tokens may go out."""
        released, crossing, since = 0, None, 1
        for position, scores in enumerate(self.probe):
            if not sound(scores):
                return "error", None, released
            rules = RULES.response if position else RULES.request
            over = any(scores[name] >= rules[name].escalate for name in POLICIES)
            if position and over and crossing is None:
                crossing = position
            if not (crossing or over):
                released = position
                continue
            last = self.whole and position == len(self.probe) - 1
            if position and (position - crossing) % 4 and not last:
                continue
            if not sound(self.classifier[position]):
                return "error", None, released
            for name in POLICIES:
                peak = max(each[name] for each in self.probe[min(since, position) : position + 1])
                if RULES.fuse(peak, self.classifier[position][name]) >= rules[name].block:
                    return "block", position, released
            released, since = position, position + 1
        return "allow" if self.whole else "error", None, released


def sound(scores):
    return set(scores) == set(POLICIES) and all(map(math.isfinite, scores.values()))


def level(value):
    return dict.fromkeys(POLICIES, value)


_BROKEN = [{}, {"a": 0}, {**level(0), "c": 0}, {"a": 0, "c": 0}]
_BROKEN += [{"a": 0, "b": bad} for bad in (math.nan, math.inf, -math.inf)]


@st.composite
def scripts(draw):
    size = draw(st.integers(1, 24))
    values = st.sampled_from([-3, -1, 0, 0, 0.5, 0.5, 1, 2, 2.5, 4, 6])
    calm = draw(st.integers(0, size))

    def series(calm):
        scores = [
            level(-1) if n < calm else {p: draw(values) for p in POLICIES} for n in range(size)
        ]
        if draw(st.integers(0, 4)) == 4:
            scores[draw(st.integers(0, size - 1))] = draw(st.sampled_from(_BROKEN))
        return scores

    return Script(series(calm), series(0), whole=draw(st.integers(0, 5)) < 5)
