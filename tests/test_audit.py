"""The checks of the fitter's guesses. Each test breaks a guess on purpose, and the answer must stand or be refused."""

from dataclasses import replace

import numpy as np
import pytest

from astro_plr import ConvergenceError
from astro_plr.fitting.evaluate.interpolation import Table
from astro_plr.fitting.ratio import pilot
from astro_plr.fitting.scan import placement
from astro_plr.fitting.scan.coverage import Coverage
from astro_plr.fitting.scan.lattice import Lattice
from validation import toys
from validation.toys import X

VALUES = 20 + np.random.default_rng(3).normal(size=X.size) + 4 * toys.bump(7)
LINE = toys.part("line", lambda flux, at: flux * toys.bump(at), flux=(1.0, 0, np.inf), at=(3, 1, 9))
HYPOTHESES = toys.nested(toys.slope(), LINE, toys.gaussian_noise(VALUES))


@pytest.fixture(scope="module")
def sound():
    return toys.ppp(HYPOTHESES, 300)


def assert_same_answer(result, sound):
    assert result.statistic == pytest.approx(sound.statistic, abs=1e-4)
    assert (np.abs(result.null_distribution - sound.null_distribution) < 0.05).mean() >= 0.99


def cut_a_hole(monkeypatch, is_affected=lambda lattice: True):
    """Make lattices lose all their points above 5, where the line is."""
    whole = Lattice.grid

    def grid(lattice, held=()):
        found = whole(lattice, held)
        kept = (found.points[:, 0] < 5) | (not is_affected(lattice))
        return replace(found, points=found.points[kept], spacing=found.spacing[kept])

    monkeypatch.setattr(Lattice, "grid", grid)


def skip_the_check_of_coverage(monkeypatch):
    monkeypatch.setattr(placement, "check_coverage", lambda *_: Coverage(0, np.empty((0, 1)), 0.0))


def test_every_run_records_its_checks(sound):
    audit, coverage = sound.diagnostics["audit"], sound.diagnostics["coverage"]
    assert (audit["signals"], audit["passed"], audit["fallbacks"]) == (24, True, ())
    assert audit["largest_loss"] < 0.05
    assert coverage["draws"] >= 64
    assert coverage["uncovered_share"] == 0


def test_the_check_of_coverage_fills_a_hole_in_the_grid(monkeypatch, sound):
    cut_a_hole(monkeypatch)
    result = toys.ppp(HYPOTHESES, 300)
    assert result.diagnostics["coverage"]["templates_added"] > 5
    assert result.search_ranges == {"at": (1, 9)}
    assert_same_answer(result, sound)


def test_the_audit_finds_a_hole_in_the_grid_and_falls_back(monkeypatch, sound):
    cut_a_hole(monkeypatch, lambda lattice: lattice.mismatch > 0.04)
    skip_the_check_of_coverage(monkeypatch)
    result = toys.ppp(HYPOTHESES, 300)
    assert "finer grid" in result.diagnostics["audit"]["fallbacks"]
    assert_same_answer(result, sound)


def test_the_audit_raises_if_no_path_finds_its_signals(monkeypatch):
    cut_a_hole(monkeypatch)
    skip_the_check_of_coverage(monkeypatch)
    with pytest.raises(ConvergenceError, match=r"missed \d+ of 24 signals"):
        toys.ppp(HYPOTHESES, 300)


@pytest.mark.parametrize("pilot_is_blind", [False, True])
def test_a_wrong_table_gives_way_to_the_true_model(monkeypatch, sound, pilot_is_blind):
    right = Table.__call__
    monkeypatch.setattr(Table, "__call__", lambda *given: right(*given) * (1 + 0.2 * np.cos(23 * X)))
    if pilot_is_blind:
        monkeypatch.setattr(pilot, "table_errors", lambda ratio, data, outcome: np.zeros(len(data)))
    result = toys.ppp(HYPOTHESES, 300)
    assert result.diagnostics["audit"]["fallbacks"] == ("true models",)
    assert not result.settings["tabulated"]
    assert result.statistic == pytest.approx(sound.statistic, abs=1e-4)
    np.testing.assert_allclose(result.null_distribution, sound.null_distribution, atol=0.05)


def test_the_true_model_refits_the_few_replicates_that_a_table_spoils(monkeypatch, sound):
    right = Table.__call__

    def too_sharp_near_one_end(table, points, derivatives):
        return right(table, points, derivatives) * (1 + (points[:, :1, None] < 1.6) * 0.5 * np.cos(23 * X))

    monkeypatch.setattr(Table, "__call__", too_sharp_near_one_end)
    result = toys.ppp(HYPOTHESES, 300)
    assert result.settings["tabulated"]
    assert result.settings["refereed"]
    assert result.statistic == pytest.approx(sound.statistic, abs=1e-4)
    assert (result.null_distribution < sound.null_distribution + 0.05).all()
    assert_same_answer(result, sound)
