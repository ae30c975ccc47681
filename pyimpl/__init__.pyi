from . import datasets as datasets
from . import errors as errors
from .estimates import Estimates as Estimates
from .rng.stream import RStream as RStream
