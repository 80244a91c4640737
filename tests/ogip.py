"""One small made-up observation, written in each of the ways that OGIP/92-007 and CAL/GEN/92-002 allow."""

import numpy as np
from astropy.io import fits
from astropy.table import Table

CHANNELS, EXPOSURE = 120, 33333.3
EDGES = np.linspace(1, 7, CHANNELS + 1)
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2
MATRIX = np.exp(-0.5 * (np.subtract.outer(CENTRES, CENTRES) / 0.06) ** 2) / 3
_rng = np.random.default_rng(5)
BACKGROUND = _rng.poisson(20, CHANNELS)
COUNTS = _rng.poisson(200 * CENTRES**-1.5 + 25 * np.exp(-0.5 * ((CENTRES - 4) / 0.07) ** 2) + 5)
_COMMON = {"HDUCLASS": "OGIP", "TELESCOP": "TEST", "INSTRUME": "TEST", "FILTER": "NONE", "CHANTYPE": "PI"}


def _extension(name, columns, **header):
    extension = fits.table_to_hdu(Table(columns))
    extension.header.update({"EXTNAME": name, "DETCHANS": CHANNELS} | _COMMON | header)
    return extension


def _write(path, *extensions):
    fits.HDUList([fits.PrimaryHDU(), *extensions]).writeto(path, overwrite=True)


def write_responses(first=1):
    energies, ones = {"ENERG_LO": EDGES[:-1], "ENERG_HI": EDGES[1:]}, np.ones(CHANNELS, np.int16)
    runs = {"N_GRP": ones, "F_CHAN": first * ones, "N_CHAN": CHANNELS * ones, "MATRIX": MATRIX}
    bounds = {"CHANNEL": np.arange(CHANNELS) + first, "E_MIN": EDGES[:-1], "E_MAX": EDGES[1:]}
    _write(
        "a.rmf",
        _extension("MATRIX", energies | runs, HDUCLAS1="RESPONSE", HDUCLAS2="RSP_MATRIX", TLMIN4=first),
        _extension("EBOUNDS", bounds, HDUCLAS1="RESPONSE", HDUCLAS2="EBOUNDS", TLMIN1=first),
    )
    _write("a.arf", _extension("SPECRESP", energies | {"SPECRESP": 100.0 * ones}, HDUCLAS2="SPECRESP"))


def write_spectrum(path, columns, first=1, **header):
    """A keyword of None is left out. Columns with a leading axis make a type II file."""
    shape = np.shape(next(iter(columns.values())))
    channels = np.broadcast_to(np.arange(CHANNELS)[: shape[-1]] + first, shape)
    usual = {
        "HDUCLAS1": "SPECTRUM",
        "HDUCLAS2": "TOTAL",
        "EXPOSURE": EXPOSURE,
        "BACKSCAL": 1.0,
        "AREASCAL": 1.0,
    }
    usual |= {
        "OBJECT": "thing",
        "RESPFILE": "a.rmf",
        "ANCRFILE": "a.arf",
        "BACKFILE": "none",
        "TLMIN1": first,
    }
    header = {
        key: value for key, value in (usual | header).items() if value is not None and key not in columns
    }
    _write(path, _extension("SPECTRUM", {"CHANNEL": channels} | columns, **header))
    return path
