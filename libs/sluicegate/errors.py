"""Failures whose messages are written for users. None of them may quote a prompt or an answer."""


class SluicegateError(Exception):
    """A failure whose message names the thing, the cause and the way out."""


class BundleError(SluicegateError):
    """A bundle is missing, damaged, too new, or made for another model."""


class ModelError(SluicegateError):
    """A model cannot be loaded or cannot be served correctly."""


class DataError(SluicegateError):
    """A file of exchanges cannot be used."""


class RefusedError(SluicegateError):
    """A request is refused as it stands, so sending it again will not help."""

    def __init__(self, message: str, code: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.param = param


class OverloadedError(SluicegateError):
    """There is no room for more work now."""


class WaitError(RefusedError):
    """The caller has used up an allowance, which comes back after `seconds`."""

    def __init__(self, message: str, code: str, seconds: float) -> None:
        super().__init__(message, code)
        self.seconds = seconds


class StageError(SluicegateError):
    """A stage failed, hung or broke its contract, so the answer cannot be judged."""


class UnavailableError(StageError):
    """A stage cannot be reached. The exchange is not at fault, so a later try may work."""


class BrokerError(SluicegateError):
    """Kafka cannot be reached, or refuses what was asked of it."""
