"""Any input, turned into one checked form: a `Panel` of steps."""

from bayeshmm.data.panel import Panel, read

__all__ = ["Panel", "read"]
