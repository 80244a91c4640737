import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
from sherpa.astro import ui

from astro_plr.sherpa import calc_ppp

from .. import setups
from .checks import assert_sherpa_agrees, run

pytestmark = pytest.mark.xspec


def test_sherpas_own_absorption_case():
    ui.load_pha(setups.xray("3c273.pi"))
    ui.set_stat("wstat")
    ui.notice(0.5, 6)
    pl, gas = setups.component("xspowerlaw", "pl"), setups.component("xsphabs", "gas")
    result = run(pl, gas * pl, num=4000)
    assert (result.null_statistic, result.alt_statistic) == pytest.approx((37.216614, 35.862671), abs=2e-5)
    # Half of the chi-square tail beyond T = 1.354, to the accuracy of that limit at 700 counts.
    assert result.pvalue == pytest.approx(0.122, abs=0.03)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("xsgaussian", {}), ("xsgaussian", {"Sigma": [0]}), ("xsgabs", {"Sigma": [0.05]}), ("xsedge", {})],
)
def test_components_with_their_default_limits(kind, settings):
    null, _ = setups.xspec_continuum()
    extra = setups.component(kind, "extra", **settings)
    alternative = null + extra if kind == "xsgaussian" else null * extra
    result = run(null, alternative)
    position = "extra.edgeE" if kind == "xsedge" else "extra.LineE"
    assert result.search_ranges[position] == pytest.approx((0.5, 7), abs=0.02)
    for name, limits in result.search_ranges.items():
        ui.get_par(name).set(result.alt_fit[name], *limits)
    assert_sherpa_agrees(result, null, alternative)


def test_workers_see_the_sessions_abundances():
    null, alternative = setups.xspec_continuum()
    previous = ui.get_xsabund()
    ui.set_xsabund("wilm")
    try:
        assert run(null, alternative, num=1500) == run(null, alternative, num=1500, numcores=2)
    finally:
        ui.set_xsabund(previous)


def test_an_executor_uses_the_sessions_abundances():
    models, before = setups.xspec_continuum(), ui.get_xsabund()
    ui.set_xsabund("wilm")
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            remote = calc_ppp(*models, num=600, rng=1, executor=pool)
        assert remote == calc_ppp(*models, num=600, rng=1, numcores=1)
    finally:
        ui.set_xsabund(before)


def test_xspecs_chatter_stays_out_of_the_json():
    arguments = [
        "line",
        setups.xray("3c273.pi"),
        "--continuum",
        "xsphabs * xspowerlaw",
        "--fix",
        "xsphabs.nH=0.02",
    ]
    code = "from astro_plr.cli import main; main()"
    output = subprocess.check_output([sys.executable, "-c", code, *arguments, "--num", "50", "--json"])
    assert list(json.loads(output)["null_fit"]) == ["xspowerlaw.PhoIndex", "xspowerlaw.norm"]
