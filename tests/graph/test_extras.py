import pytest

from symgraph.extras import require


def test_an_extra_is_advised_only_for_a_module_that_is_missing(tmp_path, monkeypatch):
    (tmp_path / "half_working.py").write_text("from math import no_such_name")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match="cannot import name 'no_such_name'"):
        require("half_working", "plot")
    with pytest.raises(ImportError, match="needs the plot extra"):
        require("not_installed_anywhere", "plot")
