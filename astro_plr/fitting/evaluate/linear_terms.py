"""A model as a sum of amplitudes times shapes, found by probing which parameters enter linearly."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from astro_plr.core.arrays import Array
from astro_plr.core.lines import is_exact_line
from astro_plr.core.model import Component, Expression, Model, Path, Sum
from astro_plr.core.parameters import Parameters

from .probing import Function, bending_length, is_rounding, linear_steps, step_within_limits, varied
from .transmission import as_transmission

# A product of sums with more terms than this is quicker to call whole than to multiply out.
_MOST_TERMS = 64
# Linear terms are checked against each other at this many probes. The pilot checks the outcome.
_PROBES_FOR_SUMS = 3
# A term is a difference of outputs. A change by less than this share of it may be their rounding.
_LEAST_DEPENDENCE = 1e-10


@dataclass(frozen=True, eq=False)
class Factor:
    """A batched function of some parameters, on a path's grid."""

    parameters: tuple[str, ...]
    function: Function


@dataclass(frozen=True)
class Monomial:
    """The product of some parameters and some factors."""

    amplitudes: tuple[str, ...]
    factors: tuple[Factor, ...]

    @property
    def shape_parameters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.parameters))

    @property
    def factor_columns(self) -> list[list[int]]:
        """For each factor, the places of its parameters among the `shape_parameters`."""
        names = self.shape_parameters
        return [[names.index(name) for name in factor.parameters] for factor in self.factors]


@dataclass(frozen=True, eq=False)
class LinearForm:
    """A component's function that is its parameters times the rows of ``terms``, plus a ``constant``."""

    terms: Array
    constant: Array

    def __call__(self, values: Array) -> Array:
        return values @ self.terms + self.constant

    def monomials(self, names: Sequence[str]) -> list[Monomial]:
        """One for each of its parameters, and one for the constant unless that is zero."""
        monomials = [
            Monomial((name,), (_fixed_factor(term),)) for name, term in zip(names, self.terms, strict=True)
        ]
        if self.constant.any():
            monomials.append(Monomial((), (_fixed_factor(self.constant),)))
        return monomials


def _fixed_factor(values: Array) -> Factor:
    return Factor((), lambda points: np.tile(values, (len(points), 1)))


class Separator:
    """Expands models into monomials. A component that two models share is expanded once.

    Without ``probe`` no parameter of the user's is taken to be linear, and each component is called as it is.
    """

    def __init__(self, probe: bool = True) -> None:
        self._probe = probe
        self._known: dict[Component, list[Monomial]] = {}

    def terms(self, model: Model, probes: Array) -> list[tuple[Path, Monomial]]:
        """The monomials of each path. ``probes`` are parameter values at which every component has an effect."""
        return [
            (path, monomial)
            for path in model.paths
            for monomial in self._expand(path.source, model.parameters, probes)
        ]

    def _expand(self, expression: Expression, parameters: Parameters, probes: Array) -> list[Monomial]:
        if isinstance(expression, Component):
            return self._expand_component(expression, parameters, probes)
        parts = [self._expand(part, parameters, probes) for part in expression.parts]
        if isinstance(expression, Sum):
            return [monomial for part in parts for monomial in part]
        if prod(map(len, parts)) > _MOST_TERMS:
            return [_unexpanded(expression, parts)]
        return [_multiplied(choice) for choice in product(*parts)]

    def _expand_component(
        self, component: Component, parameters: Parameters, probes: Array
    ) -> list[Monomial]:
        if component not in self._known:
            columns = parameters.columns(component.parameters)
            used = Parameters(parameters[column] for column in columns)
            separates = self._probe or is_exact_line(component)
            self._known[component] = (
                separate(component, used, probes[:, columns]) if separates else [_whole(component)]
            )
        return self._known[component]


def _whole(component: Component) -> Monomial:
    return Monomial((), (Factor(component.parameters, component),))


def _multiplied(monomials: Sequence[Monomial]) -> Monomial:
    amplitudes = tuple(name for monomial in monomials for name in monomial.amplitudes)
    factors = tuple(factor for monomial in monomials for factor in monomial.factors)
    return Monomial(amplitudes, factors)


def _unexpanded(expression: Expression, parts: list[list[Monomial]]) -> Monomial:
    """The whole expression as one factor."""
    everything = _multiplied([monomial for part in parts for monomial in part])
    names = tuple(dict.fromkeys(everything.amplitudes + everything.shape_parameters))
    factor = Factor(names, lambda values: expression.evaluate(dict(zip(names, values.T, strict=True))))
    return Monomial((), (factor,))


def separate(component: Component, parameters: Parameters, probes: Array) -> list[Monomial]:
    """The component as f0 + Σ a f, where no f depends on any amplitude a."""
    if isinstance(component.function, LinearForm):
        return component.function.monomials(parameters.names)
    if len(parameters) == 1 and (transmission := as_transmission(component, parameters[0])):
        return [Monomial((), (Factor(component.parameters, transmission),))]
    steps = _amplitude_steps(component, parameters, probes)
    if not steps:
        return [_whole(component)]
    linear = list(steps)
    shaping = [column for column in range(len(parameters)) if column not in steps]
    pieces = _pieces(component, parameters, steps, probes)

    def factor(piece: Function) -> Factor:
        columns = (
            shaping if len(pieces) == 1 else _columns_used(piece, component, parameters, shaping, probes)
        )
        names = tuple(parameters.names[column] for column in columns)
        return Factor(names, lambda values: piece(varied(probes[0], columns, values)))

    amplitudes: list[tuple[str, ...]] = [(parameters.names[column],) for column in linear]
    return [
        Monomial(names, (factor(piece),)) for names, piece in zip([*amplitudes, ()], pieces, strict=False)
    ]


def _moved(parameters: Parameters, point: Array, sizes: dict[int, float]) -> Array:
    """The point, with some of its columns stepped by these sizes."""
    point = point.copy()
    for column, size in sizes.items():
        point[column] += step_within_limits(parameters[column], point[column], size)
    return point


def _amplitude_steps(component: Component, parameters: Parameters, probes: Array) -> dict[int, float]:
    """For each column that enters linearly, and not multiplied by another such, a step with a large effect."""
    steps: dict[int, float] = {}

    def adds_up(probe: Array, new: dict[int, float]) -> bool:
        corners = np.array([_moved(parameters, probe, sizes) for sizes in ({}, steps, new, steps | new)])
        with np.errstate(all="ignore"):
            outputs = component(corners)
            neither, others, alone, both = outputs
            return is_rounding(both - others - alone + neither, both - neither, outputs)

    for column, parameter in enumerate(parameters):
        found = sorted(linear_steps(component, parameter, column, probes))
        step = found[len(found) // 2] if found else 0.0
        if step and (not steps or all(adds_up(probe, {column: step}) for probe in probes[:_PROBES_FOR_SUMS])):
            steps[column] = step
    return steps


def _pieces(
    component: Component, parameters: Parameters, steps: dict[int, float], probes: Array
) -> list[Function]:
    """What multiplies each amplitude and then, unless it is zero, what is left without them."""
    linear = list(steps)
    # Limits may forbid zero, and a model need not work beyond them.
    origin = np.clip(0, parameters.lower, parameters.upper)
    ends = [_moved(parameters, origin, {column: step}) for column, step in steps.items()]

    def at(points: Array, amplitudes: Array) -> Array:
        points = points.copy()
        points[:, linear] = amplitudes[linear]
        return component(points)

    vanishes = not origin[linear].any() and not at(probes, origin).any()

    def slope(column: int, end: Array) -> Function:
        distance = end[column] - origin[column]
        if vanishes:
            return lambda points: at(points, end) / distance
        return lambda points: (at(points, end) - at(points, origin)) / distance

    slopes = [slope(column, end) for column, end in zip(linear, ends, strict=True)]

    def intercept(points: Array) -> Array:
        shifts = [
            origin[column] * piece(points)
            for column, piece in zip(linear, slopes, strict=True)
            if origin[column]
        ]
        return at(points, origin) - sum(shifts)

    at_origin = at(probes, origin)
    if not is_rounding(intercept(probes), at_origin, at_origin):
        return [*slopes, intercept]
    if len(linear) == 1:
        # A plain amplitude needs one call, not two.
        return [lambda points: at(points, ends[0]) / ends[0][linear[0]]]
    return slopes


def _columns_used(
    piece: Function, component: Component, parameters: Parameters, shaping: list[int], probes: Array
) -> list[int]:
    """Those of the ``shaping`` columns on which one piece of the component depends."""
    sizes = {column: bending_length(component, probes[0], column, parameters[column]) for column in shaping}
    # One parameter may matter only once another has moved, as a round source's angle does.
    points = np.array([*probes, _moved(parameters, probes[0], sizes)])
    with np.errstate(all="ignore"):
        here = piece(points)
        if not here.any():
            return shaping

        def matters(column: int) -> bool:
            moved = piece(np.array([_moved(parameters, point, {column: sizes[column]}) for point in points]))
            return not np.abs(moved - here).max() <= _LEAST_DEPENDENCE * np.abs(here).max()

        return [column for column in shaping if matters(column)]
