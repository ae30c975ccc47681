"""The errors that the harness raises."""


class ParityError(Exception):
    """Base of every error raised on purpose."""


class UsageError(ParityError, ValueError):
    """A pair, suite or command is declared or called wrongly."""


class TransferError(ParityError, TypeError):
    """A value has no exact form in R, or in a recording."""


class StoredFileError(ParityError):
    """A recording, ledger, table or result file cannot be read."""


class MissingEnvironmentError(ParityError):
    """R, rpy2 or an R package is not installed."""


class WorkerError(ParityError):
    """R quit, crashed or ran out of time."""


class RError(ParityError):
    """R code raised an error."""
