"""Sizes past which work is refused at once, all set well above real use."""

MAX_STATES = 200
MAX_INSERTED_STEPS = 50_000_000
MAX_FORECAST_STEPS = 10_000_000
MAX_CATEGORIES = 100_000
MAX_EM_VITERBI_WORK = 1_000_000_000
"""Gaps times steps, since EM-Viterbi refits the series at every gap."""
MAX_CELLS = 1_000_000_000
"""Numbers held in one array: draws x steps x states, 8 GB."""

BATCH_CELLS = 2_000_000
"""Numbers in one streamed batch of parameter sets. A working size, not a limit."""


def check_cells(n_cells: int, what: str, remedy: str) -> None:
    """Refuse an array that is past `MAX_CELLS`."""
    if n_cells > MAX_CELLS:
        raise ValueError(
            f"{what} would hold {n_cells:,} numbers at once, and the limit is {MAX_CELLS:,}. "
            f"{remedy}"
        )
