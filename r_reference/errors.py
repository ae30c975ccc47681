"""The errors that the harness raises."""


class ParityError(Exception):
    """Base of every error raised on purpose."""


class UsageError(ParityError, ValueError):
    """A pair, suite or command is declared or called wrongly."""


class TransferError(ParityError, TypeError):
    """A value has no exact form in R, or in a recording."""


class StoredFileError(ParityError):
    """A recording, ledger, table, checkpoint or result file cannot be read or written."""


class MissingEnvironmentError(ParityError):
    """R, rpy2 or an R package is not installed."""


class MissingPackageError(MissingEnvironmentError):
    """R runs, but lacks a package that one pair needs."""


class WorkerError(ParityError):
    """R quit, crashed or ran out of time."""


class RError(ParityError):
    """R code raised an error."""


NO_ANSWER = (WorkerError, RError, TransferError)
"""What ends one call to R without an outcome. It fails that check, and the next still runs."""


def described(error: BaseException) -> str:
    """An error of the user's code, in the form that a ``Condition`` matches."""
    return f"{type(error).__name__}: {error}"
