import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def uniform():
    return pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (2000, 3)), columns=["x1", "x2", "x3"])
