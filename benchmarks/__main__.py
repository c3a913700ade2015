"""Time each public operation beside its peers, and write the tables into docs/speed.md."""

import argparse
import os
import time
import warnings
from importlib import import_module
from pathlib import Path

SECTIONS = {
    "recursions": "classical",
    "fit": "classical",
    "covariates": "classical",
    "bootstrap": "classical",
    "posterior": "posterior",
    "startup": "startup",
    "cores": "scaling",
    "length": "scaling",
    "others": "others",
}
"""Each section is a function, here with its module, that yields the rows of one table."""

PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="small sizes, printed and not saved")
    parser.add_argument("--page", type=Path, help="the page to update, even in a quick run")
    options = parser.parse_args()
    page = options.page or (None if options.quick else PAGE)

    os.environ.update(ONE_THREAD)  # Read when NumPy and JAX are first imported.
    from bayeshmm import FitWarning
    from benchmarks import measure, report

    warnings.simplefilter("ignore", FitWarning)
    disagreements = 0
    for name in options.only:
        print(f"\n## {name}", flush=True)
        began, rows = time.perf_counter(), []
        with measure.on_cpus(1):
            section = getattr(import_module(f"benchmarks.{SECTIONS[name]}"), name)
            for row in section(options.quick):
                print(report.line(row.values()) if rows else report.table([row]), flush=True)
                rows.append(row)
        disagreements += sum(report.DISAGREE in row.get("Agree", "") for row in rows)
        print(f"({time.perf_counter() - began:.0f} s)")
        if page:
            report.update(page, name, rows, options.quick)
    if disagreements:
        raise SystemExit(f"The answers disagree in {disagreements} rows.")


if __name__ == "__main__":
    main()
