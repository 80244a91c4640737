"""Cheap summaries that change whenever data or models do, for deciding when a cached result is stale."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from sherpa.models import Model
from sherpa.models.model import ArithmeticConstantModel

_DATA_ATTRIBUTES = ("y", "mask", "staterror", "syserror")
_SPECTRUM_ATTRIBUTES = (
    "grouping",
    "grouped",
    "quality_filter",
    "subtracted",
    "units",
    "exposure",
    "backscal",
    "areascal",
)


def _digest(value: Any) -> Hashable:
    return hash(value.tobytes()) if isinstance(value, np.ndarray) else value


def of_data(data: Any) -> Hashable:
    own = tuple(_digest(getattr(data, name)) for name in _DATA_ATTRIBUTES)
    if not hasattr(data, "background_ids"):
        return own, tuple(map(_digest, data.get_indep()))
    responses = [data.get_response(number) for number in data.response_ids]
    return (
        own,
        tuple(_digest(getattr(data, name)) for name in _SPECTRUM_ATTRIBUTES),
        tuple((arf and _digest(arf.specresp), rmf and id(rmf.matrix)) for arf, rmf in responses),
        tuple(of_data(data.get_background(number)) for number in data.background_ids),
    )


def of_models(models: Iterable[Model]) -> Hashable:
    """Everything about the models but the values of their thawed parameters, which a fit is free to move."""
    return tuple(
        (
            model.name,
            tuple(
                _digest(part.val)
                if isinstance(part, ArithmeticConstantModel)
                else (id(part), getattr(part, "integrate", None))
                for part in model.get_parts(include_composites=False)
            ),
            tuple(
                p.link.fullname if p.link is not None else (p.val if p.frozen else (p.min, p.max))
                for p in (*model.pars, *model.lpars)
            ),
        )
        for model in models
    )
