"""Where the real observations are."""

import os
from pathlib import Path

DATA = Path(os.environ.get("ASTRO_PLR_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def observation(folder, name):
    if not DATA.is_dir():
        import pytest

        pytest.skip(f"real observations not found in {DATA}; set ASTRO_PLR_TEST_DATA")
    return str(DATA / folder / name)
