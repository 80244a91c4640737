"""Result files: FITS, with an extension for each array and one of JSON text for everything else."""

import json
import os
import secrets
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from .result import Result

FORMAT_VERSION = 1


def write(result: Result, path: str | os.PathLike[str], overwrite: bool) -> None:
    from astropy.io import fits

    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    fields = result.fields()
    arrays = {name: fields.pop(name) for name in list(fields) if isinstance(fields[name], np.ndarray)}
    text = json.dumps({"fields": fields, "shapes": {name: array.shape for name, array in arrays.items()}})
    primary = fits.PrimaryHDU()
    primary.header.update(PLRFMT=(FORMAT_VERSION, "astro_plr format version"), PLRTYPE=type(result).__name__)
    extensions = {"fields": np.frombuffer(text.encode(), np.uint8)} | arrays
    images = [
        fits.ImageHDU(np.array(array) if array.size else None, name=name)
        for name, array in extensions.items()
    ]
    # Written beside its destination and then moved, so that a failure leaves an older file whole.
    partial = path.with_name(f".{secrets.token_hex(6)}.{path.name}")
    try:
        fits.HDUList([primary, *images]).writeto(partial, checksum=True)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Result:
    """Open a file made by a result's ``write``. Nothing in the file is run."""
    from astropy.io import fits

    path = Path(path).expanduser()
    with path.open("rb") as stream, warnings.catch_warnings():
        # This is how astropy reports a truncated file or a wrong checksum.
        warnings.simplefilter("error")
        try:
            with fits.open(stream, checksum=True, memmap=False) as file:
                header = file[0].header
                if header["PLRFMT"] > FORMAT_VERSION or header["PLRTYPE"] not in Result.types:
                    raise InputError(f"{path} was written by a newer astro_plr. Upgrade to read it.")
                text = json.loads(file["fields"].data.tobytes())
                arrays: dict[str, Any] = {
                    name: np.empty(shape) if 0 in shape else file[name].data
                    for name, shape in text["shapes"].items()
                }
                return Result.types[header["PLRTYPE"]](**text["fields"], **arrays)
        except InputError:
            raise
        except (OSError, KeyError, TypeError, ValueError, Warning) as error:
            raise InputError(f"{path} is truncated, damaged or not an astro_plr result: {error}") from error
