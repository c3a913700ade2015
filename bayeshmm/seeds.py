"""One meaning for `random_seed` everywhere."""

import numpy as np

type Seed = int | np.random.Generator | np.random.SeedSequence | None

# Otherwise gaps drawn from default_rng(1) would follow the states simulated with seed 1.
_OWN_STREAM = 0x686D6D


def seed_sequence(random_seed: Seed) -> np.random.SeedSequence:
    """A source of independent streams. NumPy's global generator is never touched."""
    if isinstance(random_seed, np.random.Generator):
        return np.random.SeedSequence(random_seed.integers(2**63, size=2).tolist())
    if isinstance(random_seed, np.random.SeedSequence):
        # Spawning counts its calls, so the same seed would otherwise give new streams each time.
        return np.random.SeedSequence(random_seed.entropy, spawn_key=random_seed.spawn_key)
    return np.random.SeedSequence(random_seed, spawn_key=(_OWN_STREAM,))
