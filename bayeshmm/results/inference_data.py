"""Results as ArviZ data."""

import xarray as xr

from bayeshmm.results.result import Result


def draws_tree(result: Result, draws: xr.Dataset) -> xr.DataTree:
    """A tree with `draws` as its posterior group."""
    return xr.DataTree.from_dict({"posterior": draws})
