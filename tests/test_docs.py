import doctest
from pathlib import Path


def test_the_modeling_tutorial():
    outcome = doctest.testfile(str(Path(__file__).parents[1] / "docs" / "modeling.md"), module_relative=False)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)
