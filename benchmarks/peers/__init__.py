"""Other packages, each at its best settings. None is a dependency of bayeshmm."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec

_MODULES = {
    "hmmlearn": ("hmmlearn_peer", "hmmlearn"),
    "dynamax": ("dynamax_peer", "dynamax"),
    "statsmodels": ("statsmodels_peer", "statsmodels"),
    "depmixS4": ("depmix_peer", None),
    "Stan": ("stan_peer", "cmdstanpy"),
    "PyMC scan": ("scan_peer", "pymc"),
}
"""By name: the module here, and the Python package that it needs."""

_loaded = {}


@cache
def load(name):
    """A peer's module, or None if the peer is absent."""
    module, package = _MODULES[name]
    if package and not find_spec(package):
        return None
    peer = import_module(f"{__name__}.{module}")
    if hasattr(peer, "available") and not peer.available():
        return None
    _loaded[name] = peer
    return peer


def installed():
    """The names and modules of the peers that `load` has found."""
    return _loaded.items()
