"""What the steps of a search add to the source, and the models that are built of that.

Here a model carries its best fit as its parameters' values.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from astro_plr.core.arrays import Array
from astro_plr.core.model import Component, Expression, Model, Path, Product, Sum
from astro_plr.core.parameters import Parameters
from astro_plr.core.spectrum import Sightline, Spectrum
from astro_plr.fitting.prepare.reduction import holding

Values = Mapping[str, float]


@dataclass(frozen=True)
class Line:
    """One line within the model."""

    profiles: Sequence[Expression]
    """On each sightline: the emission that it adds or, if it ``absorbs``, its transmission less one."""
    absorbs: bool
    switch: str
    """The parameter that sets its strength."""
    extent: tuple[float, float] = (-np.inf, np.inf)
    """The part of the axis that it can change."""

    def overlaps(self, other: "Line") -> bool:
        return other.extent[0] < self.extent[1] and self.extent[0] < other.extent[1]


@dataclass(frozen=True)
class Addition:
    """The lines of one step, with their parameters."""

    label: str
    parameters: Parameters
    lines: Sequence[Line]
    measure: Callable[[Values], dict[str, Array]]
    """Gives the lines' positions, fluxes and so on, from the values of the whole model's parameters."""

    @property
    def switches(self) -> list[str]:
        """The parameters that set the lines' strengths."""
        return list(dict.fromkeys(line.switch for line in self.lines))

    def held_at(self, values: Values) -> "Addition":
        """The same lines with these values, and only their strengths free."""
        held = {name: values[name] for name in self.parameters.names if name not in self.switches}
        free = [replace(each, value=values[each.name]) for each in self.parameters if each.name not in held]
        lines = [
            replace(line, profiles=[holding(profile, held) for profile in line.profiles])
            for line in self.lines
        ]
        return replace(self, parameters=Parameters(free), lines=lines)


@dataclass(frozen=True)
class Trial:
    """What each step looks for: the line on the source as that was first fitted, so that it is simply added."""

    parameters: Parameters
    paths: tuple[Path, ...]

    def added_to(self, null: Model) -> Model:
        """The model plus the trial, whose parameters go last."""
        parameters = Parameters((*null.parameters, *self.parameters))
        return Model(f"{null.name} + line", parameters, (*null.paths, *self.paths), null.size)


def with_additions(spectrum: Spectrum, continuum: Model, additions: Sequence[Addition]) -> Model:
    """The continuum with lines, whose parameters go last. So do their paths: one for each line and sightline."""
    earlier: list[Line] = []
    paths = list(continuum.paths)
    for line in (line for addition in additions for line in addition.lines):
        behind = [other for other in earlier if other.overlaps(line)]
        for index, sightline in enumerate(spectrum.sightlines):
            change = line.profiles[index]
            if line.absorbs:
                change = Product((_source_with(behind, sightline, index), change))
            if (sightline.gain != 1).any():
                change = Product((constant(sightline.gain), change))
            paths.append(replace(sightline.path, source=change))
        earlier.append(line)
    added = [parameter for addition in additions for parameter in addition.parameters]
    name = _name_with(continuum.name, additions)
    return Model(name, Parameters((*continuum.parameters, *added)), tuple(paths), continuum.size)


def _name_with(name: str, additions: Sequence[Addition]) -> str:
    """A model's name with those of some lines, such as "(pl + line1) * line2" if the second absorbs."""
    for addition in additions:
        if not all(line.absorbs for line in addition.lines):
            name = f"{name} + {addition.label}"
        elif " + " in name or " - " in name:
            name = f"({name}) * {addition.label}"
        else:
            name = f"{name} * {addition.label}"
    return name


def _source_with(lines: Sequence[Line], sightline: Sightline, index: int) -> Expression:
    """The null's source with some lines, on the sightline of this index. Each absorbs all that came before it."""
    source = sightline.null
    for line in lines:
        profile = line.profiles[index]
        if line.absorbs:
            source = Product((source, Sum((constant(np.ones(len(sightline.gain))), profile))))
        else:
            source = Sum((source, profile))
    return source


def constant(cells: Array) -> Component:
    """The component that always has these values."""
    return Component("constant", (), lambda _: cells, len(cells))


def evaluated(expression: Expression, values: Values) -> Array:
    """An expression in each cell at some values, or zero where it is not finite."""
    with np.errstate(all="ignore"):
        cells = expression.evaluate({name: np.array([value]) for name, value in values.items()})[0]
    return np.where(np.isfinite(cells), cells, 0)


def prediction(model: Model) -> Array:
    """What a model predicts in each bin at its parameters' values."""
    return model.predict(model.parameters.values[None])[0]


def values_of(model: Model) -> dict[str, float]:
    """A model's parameters' values, by name."""
    return model.parameters.named(model.parameters.values)


def with_values(model: Model, values: Values) -> Model:
    """A copy of the model whose parameters have these values, where one is given."""
    theta = np.array([values.get(parameter.name, parameter.value) for parameter in model.parameters])
    return at(model, theta)


def at(model: Model, theta: Array) -> Model:
    """A copy of the model whose parameters have the values ``theta``."""
    return replace(model, parameters=model.parameters.starting_at(theta))
