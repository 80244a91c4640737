"""An absorber is replaced by an exponential only if it is one, at every column."""

import numpy as np
import pytest

from astro_plr.sherpa.absorption import ExponentialIfExact

CROSS_SECTIONS = np.geomspace(1e4, 1e-3, 50)
COLUMNS = np.array([0, *np.geomspace(1e-6, 1e5, 23)])


def exponential(values):
    return np.exp(-values[0] * CROSS_SECTIONS).astype(np.float32)


def test_an_exponential_in_single_precision_is_called_only_a_few_times():
    calls = []
    absorber = ExponentialIfExact(lambda values: calls.append(values) or exponential(values), 1e5)
    for column in COLUMNS:
        np.testing.assert_allclose(absorber([column]), exponential([column]), rtol=1e-5, atol=1e-30)
    assert len(calls) <= 10


def refuses_large_columns(values):
    if values[0] > 1e4:
        raise RuntimeError("out of range")
    return exponential(values)


@pytest.mark.parametrize(
    "transmission",
    [
        lambda values: 0.01 + 0.99 * exponential(values),
        lambda values: (exponential(values) + exponential(1.02 * np.array(values))) / 2,
        lambda values: exponential(np.minimum(values, 100)),
        lambda values: np.full(50, values[0]),
        refuses_large_columns,
    ],
    ids=["partial covering", "mean of two", "saturating", "constant", "failing"],
)
def test_any_other_function_keeps_its_own_values(transmission):
    absorber = ExponentialIfExact(transmission, 1e5)
    for column in COLUMNS[COLUMNS < 1e4]:
        np.testing.assert_array_equal(absorber(np.array([column])), transmission(np.array([column])))
