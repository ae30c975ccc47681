from . import datasets as datasets
from . import errors as errors
from .estimates import Estimates as Estimates
from .resampling.bootstrap import Bootstrap as Bootstrap
from .resampling.bootstrap import bootstrap as bootstrap
from .resampling.montecarlo import monte_carlo as monte_carlo
from .resampling.replicates import Replicates as Replicates
from .rng.stream import RStream as RStream
