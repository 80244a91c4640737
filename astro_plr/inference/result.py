"""What all results share: immutability, equality, HTML and files."""

import html
import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

if TYPE_CHECKING:
    from astropy.table import QTable


class FrozenDict(dict):
    """A dict that cannot be changed."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A result cannot be changed.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple:
        return type(self), (dict(self),)


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = np.array(value, float)
        value.setflags(write=False)
        return value
    if isinstance(value, Mapping):
        return FrozenDict({key: _frozen(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    return value.item() if isinstance(value, np.generic) else value


def package_versions() -> dict[str, str]:
    versions = {}
    for name in ("astro_plr", "numpy", "scipy", "astropy", "sherpa"):
        try:
            versions[name] = getattr(sys.modules[name], "__version__", None) or version(name)
        except (KeyError, PackageNotFoundError):
            continue
    return versions


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The two best fits, and the record of the run."""

    title: ClassVar[str]
    types: ClassVar[dict[str, type["Result"]]] = {}

    null_statistic: float
    alt_statistic: float
    null_fit: Mapping[str, float]
    alt_fit: Mapping[str, float]
    null_model: str
    alt_model: str
    fit_statistic: str
    seed: int
    settings: Mapping[str, Any]
    priors: Mapping[str, str]
    search_ranges: Mapping[str, tuple[float, float]]
    diagnostics: Mapping[str, Any]
    versions: Mapping[str, str]

    def __init_subclass__(cls) -> None:
        Result.types[cls.__name__] = cls

    def __post_init__(self) -> None:
        for field in fields(self):
            self._set(field.name, getattr(self, field.name))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, _frozen(value))

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Result) or type(other) is not type(self):
            return NotImplemented
        return all(
            np.array_equal(ours, theirs, equal_nan=True) if isinstance(ours, np.ndarray) else ours == theirs
            for ours, theirs in zip(self.fields().values(), other.fields().values(), strict=True)
        )

    def summary(self) -> list[tuple[str, str]]:
        """The labelled lines of the printed and the notebook form."""
        raise NotImplementedError

    def _model_lines(self) -> list[tuple[str, str]]:
        ranges = [f"{name} from {low:.5g} to {high:.5g}" for name, (low, high) in self.search_ranges.items()]
        return [
            ("null", f"{self.null_model}  ({self.fit_statistic} {self.null_statistic:.3f})"),
            ("alternative", f"{self.alt_model}  ({self.fit_statistic} {self.alt_statistic:.3f})"),
            ("best fit", ", ".join(f"{name} = {value:.5g}" for name, value in self.alt_fit.items())),
            *([("searched", ", ".join(ranges))] if ranges else []),
        ]

    def _table(self, columns: Mapping[str, Any]) -> "QTable":
        from astropy.table import QTable

        # The round trip turns frozen containers into the plain ones that table formats can store.
        record = {field.name: getattr(self, field.name) for field in fields(Result)}
        return QTable(dict(columns), meta=json.loads(json.dumps(record)))

    def __str__(self) -> str:
        lines = self.summary()
        width = max(len(label) for label, _ in lines)
        return "\n".join([self.title, *(f"  {label:<{width}}  {text}" for label, text in lines)])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        cell = 'style="text-align:left"'
        rows = "".join(
            f"<tr><th {cell}>{html.escape(label)}</th><td {cell}>{html.escape(text)}</td></tr>"
            for label, text in self.summary()
        )
        return f"<table><caption>{self.title}</caption>{rows}</table>"

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Save as a FITS file that `astro_plr.read` opens."""
        from .storage import write

        write(self, path, overwrite)
