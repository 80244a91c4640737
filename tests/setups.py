"""Sherpa sessions on the real observations, shared by the tests and the benchmarks.

Each set-up fills the session of sherpa.astro.ui and returns (null, alternative).
"""

import numpy as np
from sherpa.astro import ui

from .observations import observation


def xray(name):
    return observation("xray", name)


def component(kind, name, **settings):
    """A setting is a value, or (value, min, max), or [value] to freeze it."""
    model = ui.create_model_component(kind, name)
    for key, setting in settings.items():
        parameter = getattr(model, key)
        if isinstance(setting, list):
            parameter.set(setting[0], frozen=True)
        elif isinstance(setting, tuple):
            parameter.set(*setting, frozen=False)
        else:
            parameter.set(setting, frozen=False)
    return model


def power_law(name="pl"):
    return component("powlaw1d", name, gamma=1.7, ampl=1e-4)


def gaussian(name="line", **settings):
    return component("normgauss1d", name, **{"fwhm": [0.1], "pos": (3, 1, 6.5), "ampl": (1e-6, 0)} | settings)


def spectrum(name="9774.pi", stat="cstat", band=(0.5, 7), id=1, grouped=False):
    ui.load_pha(id, xray(name))
    if not grouped:
        ui.ungroup(id)
    ui.notice_id(id, *band)
    ui.set_stat(stat)


def emission(name="9774.pi", stat="cstat", grouped=False, **settings):
    ui.clean()
    spectrum(name, stat, grouped=grouped)
    pl = power_law()
    ui.set_source(pl)
    return pl, pl + gaussian(**settings)


def reference_case():
    return emission()


def few_counts():
    return emission("bubble.pi")


def many_counts():
    return emission("q1127_src1_grp30.pi", grouped=True)


def absorption():
    return emission(ampl=(-1e-7, -1, 0))


def two_sided():
    return emission(ampl=1e-7)


def few_counts_two_sided():
    return emission("bubble.pi", ampl=1e-7)


def free_width():
    return emission(fwhm=(0.1, 0.05, 0.5))


def wstat():
    return emission(stat="wstat")


def few_counts_wstat():
    return emission("obs1.pi", "wstat")


def chi_square():
    null, alternative = emission("3c273.pi", "chi2datavar", grouped=True)
    ui.subtract()
    return null, alternative


def _trough(parameters, low, high):
    centre, sigma, strength = parameters
    middle = (low + high) / 2
    return np.exp(-strength / (np.sqrt(2 * np.pi) * sigma) * np.exp(-0.5 * ((middle - centre) / sigma) ** 2))


def _edge(parameters, low, high):
    threshold, depth = parameters
    above = np.clip((high - threshold) / (high - low), 0, 1)
    return 1 - above + above * np.exp(-depth * (threshold / np.maximum(high, threshold)) ** 3)


def _absorber(parameters, low, high):
    return np.exp(-2.0 * parameters[0] * ((low + high) / 2) ** -2.6)


def user_model(function, name, **settings):
    ui.load_user_model(function, name)
    ui.add_user_pars(name, list(settings), [np.ravel(setting)[0] for setting in settings.values()])
    model = ui.get_model_component(name)
    for key, setting in settings.items():
        if isinstance(setting, list | tuple):
            getattr(model, key).set(*setting, frozen=isinstance(setting, list))
    return model


def absorber(column=(0.05, 0, 100)):
    return user_model(_absorber, "gas", column=column)


def trough():
    pl, _ = emission()
    return pl, pl * user_model(_trough, "dip", centre=(3, 1, 6.5), sigma=[0.05], strength=(0.01, 0, 1))


def edge():
    pl, _ = emission()
    return pl, pl * user_model(_edge, "step", threshold=(3, 1, 6.5), depth=(0.1, 0, 5))


def absorbed_continuum():
    pl, _ = emission()
    gas = absorber()
    return gas * pl, gas * (pl + ui.get_model_component("line"))


def joint():
    ui.clean()
    pl = power_law()
    for id in (1, 2, 3):
        spectrum(f"obs{id}.pi", id=id)
        ui.set_source(id, pl)
    return pl, pl + gaussian()


def eight_parameters():
    """A power law, a soft excess and a broad hump behind an absorber, on 66,000 counts."""
    pl, _ = emission("q1127_src1_grp30.pi", grouped=True)
    soft = component("bbody", "soft", kT=(0.2, 0.05, 0.5), ampl=(1e-3, 1e-20, 1))
    hump = component("normgauss1d", "hump", pos=(2, 1.5, 2.5), fwhm=(1, 0.5, 2), ampl=(1e-5, 0, 1))
    gas, continuum = absorber(), pl + soft + hump
    return gas * continuum, gas * (continuum + ui.get_model_component("line"))


def xspec_continuum():
    ui.clean()
    spectrum()
    gas, pl = component("xsphabs", "gas", nH=0.05), component("xspowerlaw", "pl", PhoIndex=1.7, norm=1e-4)
    ui.set_source(gas * pl)
    return gas * pl, gas * pl + gaussian()


def large_response():
    ui.clean()
    ui.load_pha(xray("hrcf24564_000N030_r0001_pha3.fits.gz"))
    ui.set_stat("cstat")
    pl = power_law()
    pl.gamma.freeze()
    ui.set_source(pl)
    return pl, pl + gaussian()


def grating():
    """The 8,192 channels of 3C 120's MEG spectrum, with a Gaussian redistribution of 0.023 Å FWHM."""
    from sherpa.astro.data import DataRMF

    ui.clean()
    ui.load_pha(xray("3c120_meg_1.pha.gz"))
    arf = ui.get_arf()
    size, reach = len(arf.energ_lo), 9
    first = np.clip(np.arange(size) - reach, 0, size - 2 * reach - 1)
    offsets = first[:, None] + np.arange(2 * reach + 1) - np.arange(size)[:, None]
    matrix = np.exp(-0.5 * (offsets / 1.95) ** 2)
    rows = (
        np.ones(size, int),
        first + 1,
        np.full(size, 2 * reach + 1),
        (matrix / matrix.sum(1)[:, None]).ravel(),
    )
    ui.set_rmf(DataRMF("meg", size, arf.energ_lo, arf.energ_hi, *rows, 1, arf.energ_lo, arf.energ_hi))
    ui.set_stat("cstat")
    pl = component("powlaw1d", "pl", gamma=1.5, ampl=1e-2)
    ui.set_source(pl)
    return pl, pl + gaussian(fwhm=[0.005], pos=(1.0, 0.5, 7))
