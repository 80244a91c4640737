"""Large and awkward line tests, one core each with all the set-up, against plot_pvalue with neldermead.

python -m benchmarks.unusual [NAME ...]
"""

import resource
import time

import numpy as np
from sherpa.astro import ui
from sherpa.astro.data import DataPHA, DataRMF
from sherpa.astro.instrument import create_arf

from astro_plr.sherpa import calc_ppp
from tests import setups
from tests.setups import component, gaussian

from .speed import loop_per_replicate
from .timing import each_in_a_process, plot_pvalue_per_replicate, seconds


def fake(model, id=1, seed=1):
    ui.set_source(id, model)
    data = ui.get_data(id)
    data.counts = np.random.default_rng(seed).poisson(data.eval_model(ui.get_model(id))).astype(float)


def calorimeter(size=60_000, position=(6.4, 5.5, 8.5)):
    """Channels of 0.5 eV, a resolution of 5 eV with a faint shoulder, and up to 200,000 counts."""
    ui.clean()
    edges, reach = 0.3 + 0.0005 * np.arange(size + 1), 40
    first = np.clip(np.arange(size) - reach, 0, size - 2 * reach - 1)
    offsets = first[:, None] + np.arange(2 * reach + 1) - np.arange(size)[:, None]
    matrix = np.exp(-0.5 * (offsets / 4.25) ** 2) + 0.003 * (offsets < 0)
    rows = (
        np.ones(size, int),
        first + 1,
        np.full(size, 2 * reach + 1),
        (matrix / matrix.sum(1)[:, None]).ravel(),
    )
    ui.set_data(DataPHA("calorimeter", np.arange(1, size + 1), np.zeros(size), exposure=1e5))
    ui.set_arf(create_arf(edges[:-1], edges[1:], 200 * np.exp(-0.5 * np.log(edges[1:] / 4) ** 2)))
    ui.set_rmf(DataRMF("rmf", size, edges[:-1], edges[1:], *rows, 1, edges[:-1], edges[1:]))
    ui.set_stat("cstat")
    fake(pl := component("powlaw1d", "pl", gamma=1.7, ampl=1e-2))
    return pl, pl + gaussian(fwhm=[0.005], pos=position)


def nine_spectra():
    """Each with a free constant but the first."""
    ui.clean()
    pl, line, names = setups.power_law(), gaussian(), ("9774.pi", "3c273.pi", "obs1.pi")
    nulls = {}
    for id in range(1, 10):
        setups.spectrum(names[id % 3], id=id)
        nulls[id] = component("scale1d", f"c{id}", c0=[1] if id == 1 else (1, 0.1, 10))
        fake(nulls[id] * pl, id, id)
    return {id: c * pl for id, c in nulls.items()}, {id: c * (pl + line) for id, c in nulls.items()}


def twelve_parameters():
    ui.clean()
    setups.spectrum("q1127_src1_grp30.pi", grouped=True)
    soft = component("bbody", "soft", kT=(0.15, 0.05, 0.5), ampl=(0.3, 1e-20, 100))
    hump = component("normgauss1d", "hump", pos=(2, 1.5, 2.5), fwhm=(0.6, 0.2, 2), ampl=(1e-4, 0, 1))
    iron = component("normgauss1d", "iron", pos=(4.5, 4, 5), fwhm=(0.4, 0.1, 1), ampl=(5e-5, 0, 1))
    gas = setups.absorber()
    continuum = component("powlaw1d", "pl", gamma=1.4, ampl=1e-3) + soft + hump + iron
    ui.ungroup()
    fake(gas * continuum)
    floor = component("const1d", "floor", c0=(1e-6, 0, 1))
    return gas * continuum + floor, gas * (continuum + gaussian()) + floor


def _slow(parameters, low, high):
    until = time.perf_counter() + 0.02
    while time.perf_counter() < until:
        pass
    middle = (low + high) / 2
    return parameters[0] * (high - low) * middle ** -parameters[1] * np.exp(-middle / parameters[2])


def slow_model():
    """A cut-off power law that takes 20 ms a call."""
    _, _ = setups.emission()
    slow = setups.user_model(_slow, "slow", norm=(1e-4, 0, 1), index=(1.5, 0, 4), cutoff=(20, 2, 200))
    return slow, slow + ui.get_model_component("line")


def wstat_free_width():
    return setups.emission(stat="wstat", fwhm=(0.1, 0.02, 0.6))


def broken_power_law():
    pl, _ = setups.emission()
    return pl, component("bpl1d", "broken", gamma1=1.7, gamma2=1.7, eb=(3, 1, 6), ampl=1e-4)


def pile_up():
    null, alternative = setups.emission()
    ui.set_pileup_model(component("jdpileup", "jdp", alpha=[0.5], f=[0.95]))
    return null, alternative


def grating_line():
    return setups.grating()


def grating_trough():
    pl, _ = setups.grating()
    return pl, pl * setups.user_model(
        setups._trough, "dip", centre=(1, 0.7, 2), sigma=[0.002], strength=(1e-3, 0, 1)
    )


def image_with_psf():
    ui.clean()
    ui.load_image(setups.xray("acisf07999_000N001_r0035_regevt3_srcimg.fits"))
    ui.load_psf("psf", component("gauss2d", "kernel", fwhm=[3], xpos=[30], ypos=[30], ampl=[1]))
    ui.get_model_component("psf").size, ui.get_model_component("psf").center = (15, 15), (30, 30)
    ui.set_psf("psf")
    ui.notice2d("box(40,40,40,40)")
    ui.set_stat("cstat")
    sky = component("const2d", "sky", c0=(0.1, 0))
    return sky, sky + component(
        "gauss2d", "source", fwhm=[2], xpos=(40, 22, 58), ypos=(40, 22, 58), ampl=(1, 0)
    )


def whole_image():
    """377 by 169 pixels, with a ray-traced PSF whose wings cover them."""
    ui.clean()
    ui.load_image(setups.xray("acisf07999_000N001_r0035_regevt3_srcimg.fits"))
    ui.load_psf("psf", setups.xray("acisf07999_000N001_r0035b_psf3.fits"))
    ui.set_psf("psf")
    ui.set_stat("cstat")
    sky = component("const2d", "sky", c0=(0.02, 0))
    return sky, sky + component(
        "gauss2d", "source", fwhm=[2], xpos=(85, 1, 169), ypos=(189, 1, 377), ampl=(1, 0)
    )


# The set-up, and the replicates for calc_ppp and for Sherpa. Where plot_pvalue fails, one round of its steps is timed.
CASES = {
    "calorimeter": (calorimeter, 2000, 1),
    "nine-spectra": (nine_spectra, 2000, 1),
    "twelve-parameters": (twelve_parameters, 2000, 1),
    "slow-model": (slow_model, 2000, 1),
    "wstat-free-width": (wstat_free_width, 5000, 4),
    "broken-power-law": (broken_power_law, 2000, 4),
    "pile-up": (pile_up, 2000, 1),
    "grating-line": (grating_line, 2000, 2),
    "grating-trough": (grating_trough, 2000, 2),
    "image-with-psf": (image_with_psf, 5000, 1),
    "whole-image": (whole_image, 1000, 1),
}


def measure(name):
    setup, num, peer_num = CASES[name]
    ours = seconds(calc_ppp, *setup(), num=num, rng=1, numcores=1)[0] / num
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    ui.set_rng(np.random.default_rng(1))
    peer = (plot_pvalue_per_replicate if peer_num > 1 else loop_per_replicate)(*setup(), peer_num)
    return f"num={num:,}: {ours * 1e3:.2f} ms and {peak:.2f} GB against {peer * 1e3:,.0f} ms: {peer / ours:,.0f} times"


if __name__ == "__main__":
    each_in_a_process(__spec__.name, measure, CASES)
