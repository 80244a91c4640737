"""Every private name of Sherpa's that this package touches."""

import copy
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from sherpa.models import Model, Parameter
from sherpa.ui.utils import Session

Id = int | str
Part: TypeAlias = tuple[str, Any, Model, bool]

_BY_DATA_SET = (
    "_data",
    "_sources",
    "_models",
    "_psf",
    "_pileup_models",
    "_background_sources",
    "_background_models",
)


def ui_sessions() -> list[Session]:
    """The sessions behind whichever of sherpa.astro.ui and sherpa.ui have been imported."""
    return [sys.modules[name]._session for name in ("sherpa.astro.ui", "sherpa.ui") if name in sys.modules]


def owns(session: Session, model: Model) -> bool:
    components = session._model_components.values()
    return any(part is component for part in model.get_parts() for component in components)


def lifetime(session: Session) -> object:
    """An object that the session replaces on ``clean`` and ``restore``."""
    return session._pyblocxs


def parse_expression(session: Session, expression: str) -> Model:
    """Have Sherpa read a model expression, as ``set_source`` does."""
    return session._eval_model_expression(expression)


def ids_with_models(session: Session) -> list[Id]:
    return [id for id in session.list_data_ids() if current_model(session, id) is not None]


def current_model(session: Session, id: Id) -> Model | None:
    """The source expression, or the full model if that is what was set."""
    return session._sources.get(id, session._models.get(id))


def session_psf(session: Session, id: Id) -> Model | None:
    return session._psf.get(id)


def scratch_copy(session: Session, ids: Sequence[Id], extras: Any) -> tuple[Session, Any]:
    """A session with its own copies of these data sets and of all that belongs to them, and of ``extras``.

    Making a new Session would reset state that Sherpa keeps in modules.
    """
    state: dict[str, Any] = {
        name: {id: item for id, item in getattr(session, name).items() if id in ids}
        for name in _BY_DATA_SET
        if hasattr(session, name)
    }
    # Sherpa 4.19 lists interpolated tables among the models to fold, and then fails because they cannot be.
    state["_tbl_models"] = [model for model in session._tbl_models if hasattr(model, "fold")]
    state["_psf_models"] = session._psf_models
    # Response matrices are large and never written to.
    shared = {
        id(rmf.matrix): rmf.matrix
        for data in state["_data"].values()
        for _, rmf in getattr(data, "_responses", {}).values()
        if rmf is not None
    }
    state, extras = copy.deepcopy((state, extras), shared)
    scratch = copy.copy(session)
    vars(scratch).update(state, _paramprompt=False)
    return scratch, extras


def fitted_parts(session: Session, ids: Sequence[Id]) -> list[Part]:
    """What ``fit`` would use: a label, the data and their full model, and whether it is a background."""
    parts = []
    for store in session._prepare_fit(ids[0], ids[1:]):
        bkg_id = getattr(store, "bkg_id", None)
        label = (
            f"Data set {store.idval!r}"
            if bkg_id is None
            else f"Background {bkg_id!r} of data set {store.idval!r}"
        )
        parts.append((label, store.data, store.model, bkg_id is not None))
    return parts


def assign(parameters: Sequence[Parameter], values: Sequence[float]) -> None:
    """Set values without checking limits, as Sherpa's own optimisers do."""
    for parameter, value in zip(parameters, values, strict=True):
        parameter._val = value


def lift_limits(parameter: Parameter) -> None:
    parameter._min, parameter._max = -np.inf, np.inf


def global_generator() -> np.random.RandomState:
    """The generator behind ``numpy.random.seed``."""
    return np.random.mtrand._rand
