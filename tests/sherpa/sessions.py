from contextlib import contextmanager

from sherpa import ui as plain_ui
from sherpa.astro import ui
from sherpa.utils.logging import SherpaVerbosity


@contextmanager
def clean_sessions():
    ui.clean()
    plain_ui.clean()
    # restore() leaves the model factories tied to another session, and clean() does not undo that.
    factories = {name: vars(ui._session)[name] for name in ("_model_types", "_model_globals")}
    with SherpaVerbosity("ERROR"):
        yield
    vars(ui._session).update(factories)
