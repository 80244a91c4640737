import pytest
from sherpa import ui as plain_ui
from sherpa.astro import ui
from sherpa.utils.logging import SherpaVerbosity


@pytest.fixture(autouse=True)
def clean_sessions():
    ui.clean()
    plain_ui.clean()
    with SherpaVerbosity("ERROR"):
        yield
