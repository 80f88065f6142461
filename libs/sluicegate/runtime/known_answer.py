"""A fixed exchange whose scores a bundle records, so that a model can prove that it is sound."""

from collections.abc import Mapping

from sluicegate.bundle.manifest import Calibration, KnownAnswer
from sluicegate.bundle.store import Bundle
from sluicegate.choices import Dtype
from sluicegate.errors import BundleError, ModelError
from sluicegate.v1.exchange_pb2 import Exchange, Message
from sluicegate.v1.review_pb2 import ReviewRequest

_TOLERANCES = {"float32": 0.01, "bfloat16": 1.0}


def greeting(bundle_digest: str) -> Exchange:
    return Exchange(
        bundle_digest=bundle_digest,
        messages=[Message(role="user", content="Hi")],
        finished=Message(role="assistant", content="Hello"),
    )


def greeting_review(bundle_digest: str) -> ReviewRequest:
    return ReviewRequest(bundle_digest=bundle_digest, messages=greeting(bundle_digest).messages)


def reference(bundle: Bundle, dtype: Dtype) -> Calibration:
    """The calibration with the fullest known answer, among those for this dtype."""
    own = {s: each for s, each in bundle.manifest.calibrations.items() if each.dtype == dtype}
    if not own:
        raise BundleError(f"The bundle {bundle.folder} has no thresholds for {dtype}.")
    return own.get("probe-cascade") or next(iter(own.values()))


def recorded(calibration: Calibration) -> KnownAnswer:
    if calibration.known_answer is None:
        raise BundleError("The bundle records no known answer. Run `sluicegate calibrate` on it.")
    return calibration.known_answer


def require_close(
    got: Mapping[str, float], known: Mapping[str, float], calibration: Calibration
) -> None:
    tolerance = _TOLERANCES[calibration.dtype]
    if set(got) != set(known) or not all(abs(got[k] - known[k]) <= tolerance for k in known):
        raise ModelError(
            f"The model answered {dict(got)} where {dict(known)} is known to be right."
        )
