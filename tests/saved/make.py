"""Write a small file of each kind in today's format: ``python tests/saved/make.py``.

tests/test_saving_versions.py opens them. Once a format version has been released, its files are
never written again: they stand for the files that users have.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import bayeshmm as bh
from bayeshmm.results.netcdf import FORMAT_VERSION


def simulated_herd():
    """Two animals' simulated daily distances and calls, with gaps and a few known states."""
    rng = np.random.default_rng(0)
    state = np.tile(np.repeat([0, 1, 0, 1], 10), 2)
    days = pd.date_range("2024-03-10", periods=40, tz="Europe/Oslo")
    heat = rng.uniform(0, 10, 80).round(1)
    frame = pd.DataFrame({
        "animal": np.repeat(["Åsa", "Bo"], 40),
        "day": days.append(days),
        "heat": heat,
        "distance": rng.normal(6 * state + np.sin(heat / 3), 0.7).round(2),
        "call": np.where(rng.random(80) < 0.2 + 0.6 * state, "loud", "soft"),
        "seen": np.where(np.arange(80) % 25 == 0, state, np.nan),
    })  # fmt: skip
    frame.loc[[4, 47], "distance"] = np.nan
    return frame.drop(index=13)


def results():
    herd = bh.HMM(
        {"distance": bh.Normal(mu="~ bs(heat, df=4)", shared="sigma"), "call": bh.Categorical()},
        2, sequence="animal", time="day", step="D", known_states="seen",
    )  # fmt: skip
    quakes, model = bh.datasets.earthquakes(), bh.HMM(bh.Poisson(), 2)
    fit = model.fit(quakes, random_seed=0)
    gappy = quakes.mask(quakes.index.isin([1950, 1951, 1990]))
    priors = {"mu": pm.Gamma.dist(2.0, 0.1)}
    return {
        "fit": herd.fit(simulated_herd(), random_seed=0),
        "em-viterbi": model.fit(gappy, method="em-viterbi", random_seed=0),
        "bootstrap": fit.bootstrap(50, random_seed=0),
        "posterior": model.sample(quakes, priors=priors, draws=50, chains=2, random_seed=0),
        # Its 4,000 draws are most of the file, so it has the fewest parameters.
        "wald": bh.HMM(bh.Poisson(), 1).fit(quakes).wald(),
    }


if __name__ == "__main__":
    folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, result in results().items():
        result.save(folder / f"{name}.nc")
        result.summary().to_csv(folder / f"{name}.csv")
