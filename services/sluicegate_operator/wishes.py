"""From a policy's spec to the setups that it asks for, or to the reason why it cannot have them."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from sluicegate.bundle.hub import revision_of
from sluicegate.bundle.store import Bundle, open_bundle
from sluicegate.choices import Dtype
from sluicegate.errors import BundleError, SluicegateError
from sluicegate.runtime.plan import Setup
from sluicegate_operator.policy import GuardPolicy, Spec

_REOPEN_SECONDS = 20


@dataclass(frozen=True)
class Wish:
    policy: GuardPolicy
    setup: Setup | None = None
    """Absent while its bundles are being opened, and where there is a `fault`."""
    trial: Setup | None = None
    fault: str = ""


@dataclass
class _Opening:
    began: float = -math.inf
    running: Future[Bundle] | None = None
    done: Future[Bundle] | None = None


class Wishes:
    """Bundles open in the background, so that a slow download holds up no other policy."""

    def __init__(self, base: Bundle, dtype: Dtype, on_change: Callable[[], object]) -> None:
        self._generator = base.manifest.generator
        self._dtype = dtype
        self._on_change = on_change
        self._threads = ThreadPoolExecutor(4)
        self._openings: dict[str, _Opening] = {}

    def of(self, policy: GuardPolicy, pinned: Mapping[str, str]) -> Wish:
        """`pinned` locates each source in use, so that a moved branch changes nothing."""
        spec = policy.spec
        if spec.model not in (None, self._generator.name):
            return Wish(policy, fault=f"This release serves {self._generator.name}.")
        try:
            sources = [spec.bundle, *filter(None, [spec.trial_bundle])]
            setups = [self._setup(spec, source, pinned.get(source, source)) for source in sources]
        except SluicegateError as error:
            return Wish(policy, fault=str(error))
        if not all(setups):
            return Wish(policy)
        return Wish(policy, setups[0], setups[1] if spec.trial_bundle else None)

    def _setup(self, spec: Spec, source: str, location: str) -> Setup | None:
        if (bundle := self._opened(source, location)) is None:
            return None
        calibration, generator = bundle.calibration(spec.strategy), bundle.manifest.generator
        if generator.digests != self._generator.digests:
            raise BundleError(
                f"{source} was made for {generator.name}, which is not the model that is served."
            )
        if calibration.dtype != self._dtype:
            raise BundleError(f"{source} is calibrated in {calibration.dtype}, not {self._dtype}.")
        for kind, limit in spec.budgets:
            if (budget := getattr(calibration.budgets, kind)) > limit:
                raise BundleError(
                    f"The {kind} budget of {source} is {budget:g}, over the policy's {limit:g}. "
                    f"Run `sluicegate calibrate --{kind}-budget {limit:g}` for a new bundle."
                )
        if not source.startswith("/") and (commit := revision_of(bundle.folder)):
            location = f"{source.partition('@')[0]}@{commit}"
        return Setup(
            source=source,
            location=location,
            digest=bundle.digest,
            strategy=spec.strategy,
            mode=spec.mode,
            lookahead=spec.lookahead,
        )

    def _opened(self, source: str, location: str) -> Bundle | None:
        opening = self._openings.setdefault(source, _Opening())
        if opening.running and opening.running.done():
            opening.done, opening.running = opening.running, None
        if not opening.running and time.monotonic() - opening.began > _REOPEN_SECONDS:
            opening.began = time.monotonic()
            opening.running = self._threads.submit(open_bundle, location)
            opening.running.add_done_callback(lambda _: self._on_change())
        return opening.done.result() if opening.done else None
