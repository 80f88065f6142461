"""A stage's failure on its way to another process, with no text of the exchange in it."""

import logging
import traceback

from sluicegate.errors import OverloadedError, RefusedError, SluicegateError, StageError
from sluicegate.v1 import services_pb2 as contract
from sluicegate.v1.services_pb2 import Failure

_log = logging.getLogger(__name__)


def explain(stage: str, error: Exception) -> SluicegateError:
    """An unknown exception's message could quote the exchange, so only its origin is kept."""
    if isinstance(error, SluicegateError):
        return error
    where = "".join(traceback.format_tb(error.__traceback__))
    _log.error("%s raised %s at\n%s", stage, type(error).__name__, where)
    return StageError(f"{stage} failed with {type(error).__name__}.")


def to_failure(error: SluicegateError) -> Failure:
    failure = Failure(kind=contract.FAILURE_KIND_FAILED, message=str(error))
    if isinstance(error, RefusedError):
        failure.kind, failure.code = contract.FAILURE_KIND_REFUSED, error.code
        failure.param = error.param or ""
    elif isinstance(error, OverloadedError):
        failure.kind = contract.FAILURE_KIND_OVERLOADED
    return failure


def to_error(failure: Failure) -> SluicegateError:
    if failure.kind == contract.FAILURE_KIND_REFUSED:
        return RefusedError(failure.message, failure.code, failure.param or None)
    if failure.kind == contract.FAILURE_KIND_OVERLOADED:
        return OverloadedError(failure.message)
    return StageError(failure.message)
