"""Synthetic AU traces with planted events, for the tests of commands."""

import numpy as np
import pandas as pd
from helpers import write


def au_table(path, edges=(1, 1.4, 2, 2.6)):
    time = np.arange(120) / 30
    return write(path, pd.DataFrame({"time": time, "AU12": np.interp(time, edges, [0, 3, 3, 0])}).to_csv(index=False))
