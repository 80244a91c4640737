"""``astro-plr line`` and ``astro-plr search``."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from ..core.errors import InputError
from ..core.noise import check_counts
from ..inference.options import seed_from
from ..inference.result import Result
from ..inference.survey import SurveyResult
from ..modeling.data import Dataset
from ..modeling.spectra import TableSpectra
from .console import FAULTS, given, note, one_line, run_options
from .tables import is_fits, read_spectrum

_FEWEST_ROWS = 5
_ONLY_PHA = ("arf", "rmf", "bkg", "row", "ungroup", "rescale")


def run_line(options: Namespace) -> Result:
    paths = [*options.files, *(_listed(options.list) if options.list else ())]
    if not paths:
        raise InputError("Give a spectrum, or a --list of them.")
    _refuse_repeats(paths, options)
    if options.test != "limit" and given(options, "alpha", "power"):
        raise InputError("--alpha and --power are for --test limit.")
    if options.test == "plr" and (options.num or options.precision or options.checkpoint):
        raise InputError("--test plr simulates nothing, so it takes no --num, --precision or --checkpoint.")
    separate = options.each or options.list or (len(paths) > 1 and not _are_of_one_object(paths))
    if options.joint or not separate:
        return _test_line(paths, options)
    if options.test != "ppp":
        raise InputError(f"--test {options.test} takes one spectrum, or several with --joint.")
    if options.checkpoint:
        raise InputError("--checkpoint takes one spectrum, or several with --joint.")
    options.seed = seed_from(options.seed)
    results: dict[str, Any] = {}
    for index, (path, row) in enumerate(zip(paths, _rows(paths, options), strict=True)):
        name = path if row is None else f"{path}, row {row}"
        note(f"[{index + 1}/{len(paths)}] {name}")
        try:
            results[name] = _test_line([path], options, index)
        except Exception as error:
            # Whatever one file does, the other rows must not be lost.
            results[name] = f"{type(error).__name__}: " * (not isinstance(error, FAULTS)) + one_line(error)
    return SurveyResult.of(results, options.fdr)


def run_search(options: Namespace) -> Result:
    _refuse_repeats(options.files, options)
    spectra = _load(options.files, options, 0)
    wanted = given(options, "position", "fwhm", "sign", "lines", "velocity", "axis", "alpha", "max_lines")
    result = spectra.run("search", _continuum(spectra, options), **wanted, **run_options(options))
    return _labelled(result, spectra, options.files, options)


def _refuse_repeats(paths: Sequence[str], options: Namespace) -> None:
    if len(
        {(Path(path).resolve(), row) for path, row in zip(paths, _rows(paths, options), strict=True)}
    ) < len(paths):
        raise InputError("A spectrum is given twice.")


def _rows(paths: Sequence[str], options: Namespace) -> list[int | None]:
    return options.row if options.row and len(options.row) == len(paths) else [None] * len(paths)


def _test_line(paths: Sequence[str], options: Namespace, index: int = 0) -> Any:
    spectra = _load(paths, options, index)
    null = _continuum(spectra, options)
    run = run_options(options) | given(options, "alpha", "power")
    if options.test == "goodness":
        return _labelled(spectra.run("goodness", null, **run), spectra, paths, options)
    most = options.max_amplitude or np.inf
    amplitude = {"emission": (0, most), "absorption": (-most, 0), "both": (-most, most)}[options.sign]
    position = _position(spectra, options)
    alternative = spectra.with_line(null, position, options.fwhm or [spectra.narrow], amplitude)
    if not options.fwhm:
        note(f"The line's FWHM is {spectra.narrow:g}; --fwhm changes it.")
    return _labelled(spectra.run(options.test, null, alternative, **run), spectra, paths, options)


def _continuum(spectra: Any, options: Namespace) -> Any:
    if (options.set or options.fix) and not options.continuum:
        raise InputError("--set and --fix need a --continuum.")
    return spectra.continuum(options.continuum, dict(options.set), dict(options.fix))


def _position(spectra: Any, options: Namespace) -> list[float]:
    low, high = spectra.band
    position = options.position or spectra.band
    if position[-1] < low or position[0] > high:
        shown = " to ".join(f"{value:g}" for value in position)
        raise InputError(f"The position, {shown}, is outside the data, which run from {low:g} to {high:g}.")
    return list(position)


def _labelled(result: Any, spectra: Any, paths: Sequence[str], options: Namespace) -> Any:
    result = result.labelled(*spectra.labels)
    files = ", ".join(Path(path).name for path in paths)
    objects = ", ".join(dict.fromkeys(filter(None, map(_pha_object, paths))))
    return result.named(options.name or (f"{objects} ({files})" if objects else files), band=spectra.band)


def _listed(path: str) -> list[str]:
    try:
        lines = [line.strip() for line in Path(path).read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} must be UTF-8 text, with one file name on each line.") from error
    return [str(Path(path).parent / line) for line in lines if line and not line.startswith("#")]


def _pha_object(path: str) -> str | None:
    """The name of a PHA file's object, perhaps empty; None for any other file."""
    if not is_fits(path):
        return None
    try:
        with warnings.catch_warnings(action="error", category=UserWarning), fits.open(path) as file:
            warnings.simplefilter("ignore", fits.verify.VerifyWarning)
            for part in file:
                is_spectrum = "SPECTRUM" in (part.name, part.header.get("HDUCLAS1"))
                if is_spectrum and not part.is_image and "CHANNEL" in map(str.upper, part.columns.names):
                    return str(part.header.get("OBJECT") or file[0].header.get("OBJECT") or "").strip()
    except (OSError, EOFError, Warning) as error:
        raise InputError(f"{path} is not a whole FITS file: {error}") from error
    return None


def _are_of_one_object(paths: Sequence[str]) -> bool:
    try:
        objects = set(map(_pha_object, paths))
    except FAULTS:
        return False
    if same := len(objects) == 1 and all(objects):
        note(f"Fitting {len(paths)} spectra of {objects.pop()} jointly; --each tests them one by one.")
    return same


def _load(paths: Sequence[str], options: Namespace, first: int) -> Any:
    """``first`` is the place of these spectra among all that were given."""
    are_pha = {_pha_object(path) is not None for path in paths}
    if len(are_pha) > 1:
        raise InputError("PHA files and tables cannot be fitted jointly.")
    if not are_pha.pop() or options.columns:
        return _load_tables(paths, options)
    from ..sherpa.files import PHAFile
    from ..sherpa.spectra import PHASpectra

    def own(name: str, index: int) -> Any:
        values = getattr(options, name) or [None]
        if len(values) not in (1, len(options.files)):
            raise InputError(f"--{name} takes one value, or one for each spectrum.")
        return values[index if len(values) > 1 else 0]

    files = [
        PHAFile(path, *(own(name, index) for name in ("arf", "rmf", "bkg", "row")))
        for index, path in enumerate(paths, first)
    ]
    return PHASpectra(files, options.band, options.stat, options.ungroup, options.rescale)


def _load_tables(paths: Sequence[str], options: Namespace) -> TableSpectra:
    if used := [name for name in _ONLY_PHA if getattr(options, name)]:
        raise InputError(f"--{used[0]} is for PHA files, and {paths[0]} is a table.")
    if options.stat not in (None, "cstat", "cash", "chi2"):
        raise InputError(f"The statistic of a table is cstat or chi2, not {options.stat}.")
    datasets, labels, unknown_scale = zip(*(_dataset(path, options) for path in paths), strict=True)
    if len(set(unknown_scale)) > 1:
        raise InputError("Tables with and without errors cannot be fitted jointly.")
    return TableSpectra(datasets, labels, unknown_scale[0])


def _dataset(path: str, options: Namespace) -> tuple[Dataset, dict[str, str], bool]:
    """Also returns the labels for its figures, and whether the size of its noise is unknown."""
    spectrum = read_spectrum(path, options.columns, {"point": ".", "comma": ","}.get(options.decimal))
    x, values, errors = spectrum.x, spectrum.values, spectrum.errors
    errors = None if options.stat in ("cstat", "cash") else errors
    low, high = options.band or (-np.inf, np.inf)
    inside = ~((x < low) | (x > high))
    kept = inside & np.isfinite(x) & np.isfinite(values) & (errors is None or errors < np.inf)
    if len(np.unique(x[kept])) < _FEWEST_ROWS:
        first, last = (ends.reduce(x, initial=np.nan) for ends in (np.fmin, np.fmax))
        raise InputError(
            f"{path} has fewer than {_FEWEST_ROWS} usable rows{' in the band' * bool(options.band)}: its "
            f"{spectrum.labels[0]} runs from {first:g} to {last:g}."
        )
    if errors is not None and (bad := kept & (errors <= 0)).any():
        raise InputError(
            f"{path} has an error of zero or less at {spectrum.labels[0]} = {x[bad][0]:g}. Remove such rows, or for "
            "counts use --stat cstat."
        )
    noise, unknown_scale = f"errors from {spectrum.labels[-1]}", False
    if errors is None:
        noise, unknown_scale = "as Poisson counts", options.stat == "chi2"
        try:
            check_counts(values[kept], path, "Use --stat chi2.")
        except InputError:
            if options.stat in ("cstat", "cash"):
                raise
            unknown_scale = True
        named_counts = spectrum.labels[1].lower().startswith(("count", "cts")) and not unknown_scale
        if spectrum.spare and not (options.columns or options.stat or named_counts):
            raise InputError(
                f"{path} may have its errors in {' or '.join(spectrum.spare[:5])}. Say which columns to use, with "
                "--columns X Y [ERROR]."
            )
        noise = "with equal errors of unknown size" if unknown_scale else noise
    missing = f"; {inside.sum() - kept.sum()} left out for missing values" * bool(inside.sum() - kept.sum())
    note(f"{spectrum.labels[1]} against {spectrum.labels[0]}, {noise}: {kept.sum():,} rows{missing}.")
    dataset = Dataset(x[kept], values[kept], uncertainty=None if errors is None else errors[kept])
    return (
        dataset,
        {"title": Path(path).name, "x_label": spectrum.labels[0], "data_label": spectrum.labels[1]},
        unknown_scale,
    )
