import matplotlib.pyplot as plt
import pytest

from astro_plr.imaging import detect, simulate_sequence

from .checks import PLANET


@pytest.fixture(scope="session")
def empty():
    return simulate_sequence(rng=1)


@pytest.fixture(scope="session")
def sequence(empty):
    return empty.inject(*PLANET)


@pytest.fixture(scope="session")
def found(sequence):
    return detect(sequence, rng=1)


@pytest.fixture(scope="session")
def dual():
    return simulate_sequence([(*PLANET[:2], [1500, 300])], frames=16, wavelengths=[1.59, 1.75], rng=2)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
