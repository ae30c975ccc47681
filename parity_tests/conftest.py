import os

import pytest
from hypothesis import HealthCheck, settings

# Set before numpy loads: test workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# A first example may wait for the compiler.
settings.register_profile(
    "rparity", deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("rparity")


@pytest.fixture(scope="session")
def r():
    """The R session. A test that uses it fails if R is missing."""
    from r_reference.bridge import shared_session

    return shared_session()
