"""Figures as text, and tables as Markdown between the markers of a page."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from benchmarks import peers

DISAGREE = "**no**"
_OWN_STACK = ("bayeshmm", "numpy", "numba", "pymc", "nutpie")


def number(value):
    """Three significant figures, without an exponent."""
    return f"{float(f'{value:.3g}'):,g}" if value < 1e5 else f"{value:,.0f}"


def duration(seconds):
    return f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds * 1e3)} ms"


def verdict(met):
    return "met" if met else "**missed**"


def agreement(agree):
    return "yes" if agree else DISAGREE


def against(ratio, target, *, at_most=False):
    """The cells that set a measured ratio, which is None without a peer, beside its target."""
    wanted = f"{'at most ' * at_most}{target:g}×"  # noqa: RUF001
    if ratio is None:
        return {"Ratio": "skipped", "Target": wanted}
    met = ratio <= target if at_most else ratio >= target
    return {"Ratio": f"{number(ratio)}×", "Target": f"{wanted}: {verdict(met)}"}  # noqa: RUF001


def line(cells):
    return "| " + " | ".join(cells) + " |"


def table(rows):
    header = [line(rows[0]), "|---" * len(rows[0]) + "|"]
    return "\n".join([*header, *(line(row.values()) for row in rows)])


def update(page, section, rows, quick):
    """Replace one section's table, and the line that says where it was measured."""
    text, begin, end = page.read_text(), f"<!-- {section} -->", f"<!-- end {section} -->"
    before, _, rest = text.partition(begin)
    if end not in rest:
        raise ValueError(f"{page} lacks the markers {begin} and {end}.")
    body = table(rows)
    used = [f"{name} {peer.version()}" for name, peer in peers.installed() if name in body]
    versions = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in _OWN_STACK)]
    command = f"python -m benchmarks --only {section}{' --quick' * quick}"
    note = f"`{command}` on {_hardware()}; {', '.join([*versions, *used])}."
    page.write_text(f"{before}{begin}\n\n{body}\n\n{note}\n\n{rest[rest.index(end) :]}")


def _hardware():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = named[1] if named else platform.processor()
    return f"{cpu}, {os.cpu_count()} cores, {platform.system()}"
