"""Sherpa's models as functions of their free parameters, called as Sherpa's own fitters call them."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sherpa import models
from sherpa.astro import hc
from sherpa.astro.instrument import ARFModel, MultiResponseSumModel, PileupRMFModel, RMFModel, RSPModel
from sherpa.models.model import RegridWrappedModel

from astro_plr.core.arrays import Array
from astro_plr.core.model import Component

from . import private
from .absorption import ExponentialIfExact
from .bins import Bins
from .instruments import Grid, Stage
from .parameters import FreeParameters
from .xspec_state import WithXspecState, is_xspec_multiplier, uses_xspec

SINGLE_RESPONSES = (RSPModel, ARFModel, RMFModel)
RESPONSES = (*SINGLE_RESPONSES, MultiResponseSumModel, PileupRMFModel)


def contains(model: models.Model, kinds: type | tuple[type, ...]) -> bool:
    """Whether a model, or any part of it, is of these types."""
    return any(isinstance(part, kinds) for part in model.get_parts())


def is_sherpas(item: Any, method: str = "calc") -> bool:
    """Whether an object's method is Sherpa's own, so that we know what it does."""
    return method not in vars(item) and getattr(type(item), method).__module__.startswith("sherpa.")


class _Started:
    """Models stay started for as long as this object lives."""


@dataclass(eq=False)
class Caller:
    """Makes components from models that have had their ``startup``. Their ``teardown`` follows when none is left."""

    free: FreeParameters
    _started: _Started

    def on_grid(self, model: models.Model, stage: Stage) -> Component:
        """A model's values on the grid of a stage."""
        parameters = model.pars
        keywords = stage.keywords
        original_grid = stage.grid
        # A user's function may write to its arguments, so it gets a grid of its own, mended before each call.
        may_write = not all(map(is_sherpas, model.get_parts()))
        grid = tuple(np.array(axis) for axis in original_grid) if may_write else original_grid

        def evaluate() -> Array:
            if may_write:
                for axis, original in zip(grid, original_grid, strict=True):
                    axis[...] = original
            return model.calc([parameter.val for parameter in parameters], *grid, **keywords)

        return self._component(model, evaluate, grid, stage.size)

    def in_bins(self, model: models.Model, bins: Bins) -> Component:
        """A full model's values in the fitted bins, with all the work left to Sherpa."""
        data = bins.data
        return self._component(model, lambda: data.eval_model_to_fit(model), bins.grid, bins.size)

    def _component(
        self, model: models.Model, evaluate: Callable[[], Array], grid: Grid, size: int
    ) -> Component:
        free = self.free.of(model)
        function: Callable[[Array], Array]
        function = _Call(free, evaluate, _gabs_energy_limits(model, grid), self._started)
        if uses_xspec([model]):
            function = WithXspecState(function)
        if is_xspec_multiplier(model) and len(free) == 1 and free[0].min <= 0 < free[0].max:
            function = ExponentialIfExact(function, free[0].max)
        return Component(model.name, self.free.describe(free).names, function, size)


def start(full_models: Sequence[models.Model], free: FreeParameters) -> Caller:
    """A caller for these models, after preparing them as ``fit`` does. That cuts responses down to the filter."""
    for model in full_models:
        model.startup(cache=False)
        for part in model.get_parts(include_composites=False):
            # Sherpa's cache hashes the whole grid at each call, which takes longer than most models. It may
            # also hold values from before a change of XSPEC's settings.
            if hasattr(part, "cache"):
                part.cache = 0
    started = _Started()
    weakref.finalize(started, _tear_down, full_models)
    return Caller(free, started)


def _tear_down(full_models: Iterable[models.Model]) -> None:
    for model in full_models:
        model.teardown()


@dataclass(frozen=True, eq=False)
class _Call:
    """Sets the free parameters and evaluates a model."""

    free: list[models.Parameter]
    evaluate: Callable[[], Array]
    gabs_energy_limits: list[tuple[models.Parameter, float]]
    started: _Started

    def __call__(self, values: Array) -> Array:
        private.assign(self.free, values)
        for energy, limit in self.gabs_energy_limits:
            if energy.val >= limit:
                raise ValueError("XSPEC 12.15 corrupts memory when a gabs line lies above the energy grid")
        return self.evaluate()


def _gabs_energy_limits(model: models.Model, grid: Grid) -> list[tuple[models.Parameter, float]]:
    """The energy of each of XSPEC's gabs lines in a model, with the top of the grid on which it is evaluated."""
    if type(model).__name__ == "XSgabs":
        # XSPEC models take a descending grid for wavelengths.
        is_wavelength = grid[0][0] > grid[0][-1]
        top_energy = hc / grid[0][-1] if is_wavelength else grid[-1][-1]
        return [(model.LineE, float(top_energy))]
    if isinstance(model, SINGLE_RESPONSES):
        grid = (model.xlo, model.xhi)
    elif isinstance(model, RegridWrappedModel):
        grid = model.evaluation_space.grid
    return [limit for part in getattr(model, "parts", ()) for limit in _gabs_energy_limits(part, grid)]
