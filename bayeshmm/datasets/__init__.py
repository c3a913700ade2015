"""Example data."""

from importlib.resources import files

import pandas as pd

__all__ = ["earthquakes"]


def earthquakes() -> pd.Series:
    """Load the yearly counts of major earthquakes (magnitude 7 or more), 1900 to 2006.

    The counts are public-domain figures of the US Geological Survey, as tabulated by
    Zucchini and MacDonald (2009).

    Returns
    -------
    pandas.Series
        A fresh copy of the 107 counts, named "count" and indexed by "year".
    """
    with (files(__name__) / "earthquakes.csv").open() as file:
        return pd.read_csv(file, index_col="year")["count"]
