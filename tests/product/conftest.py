import shlex

import pytest

from agents.experiments.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("agents.experiments.runs.use_cache", lambda: None)

    def run(line, status=0):
        found = main(shlex.split(line))
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run
