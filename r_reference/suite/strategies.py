from r_reference.strategies import *  # noqa: F403
