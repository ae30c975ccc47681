"""The errors and warnings that the methods raise."""


class PyimplError(Exception):
    """Base of every error raised on purpose."""


class ArgumentError(PyimplError, ValueError):
    """An argument is outside what the function accepts."""


class UnsupportedError(ArgumentError):
    """R accepts this call, but the port does not."""


class FormulaError(ArgumentError):
    """A formula or expression cannot be read or evaluated."""


class DataError(PyimplError, ValueError):
    """The data cannot support the analysis."""


class LimitError(PyimplError, ValueError):
    """The input is past a stated limit of size or nesting."""


class FitError(PyimplError, ArithmeticError):
    """The computation has no usable answer for these data."""


class StorageError(PyimplError):
    """A stored file is corrupt, or belongs to another run or a newer release."""


class PyimplWarning(UserWarning):
    """Base of every warning."""


class ConvergenceWarning(PyimplWarning):
    """An iteration stopped before it converged."""


class SeparationWarning(PyimplWarning):
    """The likelihood has no finite maximum, so some estimates are arbitrary."""


class DataWarning(PyimplWarning):
    """The analysis ran, but something in the data deserves a look."""
