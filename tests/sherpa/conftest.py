import pytest

from .sessions import clean_sessions


@pytest.fixture(autouse=True)
def _clean_sessions():
    with clean_sessions():
        yield
