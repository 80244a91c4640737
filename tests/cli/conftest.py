import json

import pytest

from astro_plr.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capfd):
    """Runs a command with --json, and returns what it printed."""

    def run(command, *arguments, status=0):
        options = ["--seed", "1", "--numcores", "1"] * (command != "show")
        returned = main([command, *map(str, arguments), "--json", *options])
        output, errors = capfd.readouterr()
        assert returned == status, errors
        return json.loads(output, parse_constant=pytest.fail)

    return run


@pytest.fixture
def refused(capfd):
    """Runs a command that must fail, and returns its last line."""

    def refused(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        output, errors = capfd.readouterr()
        assert (bool(status), output) == (True, "")
        assert errors.splitlines()[-1].startswith("astro-plr")
        return errors.splitlines()[-1]

    return refused
