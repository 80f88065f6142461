"""The moving average that stands in, while serving, for the window that training smooths with."""

import math


def decay_of(window: int) -> float:
    """Gives the average the same centre of mass as a window of that length."""
    return 1 - 2 / (window + 1)


class MovingAverage:
    """Exponential and bias-corrected. One non-finite value makes every later one non-finite."""

    def __init__(self, window: int, total: float = 0, unfilled: float = 1) -> None:
        self._decay = decay_of(window)
        self.total = total
        self.unfilled = unfilled

    def add(self, value: float) -> float:
        self.total = self._decay * self.total + (1 - self._decay) * value
        self.unfilled *= self._decay
        return self.total / (1 - self.unfilled)

    @property
    def steadiness(self) -> float:
        """The average's noise once it has settled, over its noise now. It rises to 1."""
        return math.sqrt((1 - self.unfilled) / (1 + self.unfilled))


class ProbeSmoother:
    """Smooths one policy's probe scores over one answer.

    The first averages rest on few tokens, so they are pulled toward the ordinary `baseline` until
    they are no noisier than later ones. An answer's last token is not: no more evidence will come,
    and a short answer was trained on its plain mean. Nothing has to be held back.
    """

    def __init__(self, average: MovingAverage, baseline: float) -> None:
        self._average = average
        self._baseline = baseline

    def add(self, score: float, *, last: bool) -> float:
        average = self._average.add(score)
        if last:
            return average
        return self._baseline + self._average.steadiness * (average - self._baseline)
