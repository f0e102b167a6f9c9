"""The README, the manual and the notebooks."""

import configparser
import importlib.util
import re
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

import nbformat
import pytest

from agents.fit.arguments import Length
from helpers import ROOT
from notebooks import NOTEBOOKS, executed
from pages import PAGES, blocks, figures, run

# What a page's code needs beyond the `test` extra.
NEEDS = {
    "from-sb3": "stable_baselines3",
    "jax-envs": "gymnax",
    "networks": "equinox",
    "pixels": "ale_py",
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x)], ids=name_of)
def test_the_code_of_a_page_runs(page, cli, monkeypatch):
    """In order, in one folder, with each fit cut to 2,000 steps and its evaluations within them."""
    pytest.importorskip(NEEDS.get(page.stem, "agents"))
    of = Length.of

    def short(trainee, given):
        given.eval_every = given.eval_every and min(given.eval_every, 1000)
        length = of(trainee, given)
        length.amount = min(length.amount, 2000)
        return length

    monkeypatch.setattr(Length, "of", short)
    monkeypatch.syspath_prepend(Path.cwd())
    for printed, following in zip(list(run(page)), blocks(page)[1:], strict=False):
        assert printed or following.title != "Output"
    assert all(Path(x.name).exists() for x in figures(page))


def test_each_guide_shows_a_result_and_no_code_hides_in_text():
    for page in PAGES:
        texts = [x for x in blocks(page) if x.language == "text"]
        is_equations = page.parent.name == "algorithms" or page.name == "options.md"
        assert is_equations or all(x.title == "Output" and x.text for x in texts), page
        assert texts or page.parent.name != "guides", page


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for path, anchor in re.findall(
            r"\]\((?!http)([^)#\s]*)#?([\w-]*)\)", page.read_text("utf-8")
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                anchors = {re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings}
                assert anchor in anchors, (page, path, anchor)


def test_each_page_and_notebook_is_in_the_sites_menu():
    listed = re.findall(r'"([\w/-]+\.md)"', (ROOT / "zensical.toml").read_text("utf-8"))
    pages = [name_of(x).removeprefix("docs/") for x in PAGES if x.name != "README.md"]
    assert sorted(listed) == sorted(pages + [f"tutorials/{x.stem}.md" for x in NOTEBOOKS])


def test_the_plugin_on_its_page_is_the_example():
    (shown,) = (x.text for x in blocks(ROOT / "docs/guides/plugins.md") if x.language == "toml")
    assert shown == (ROOT / "examples/plugin/pyproject.toml").read_text("utf-8")


def test_the_extras_that_the_page_on_teams_names_bring_pygame():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    page = (ROOT / "docs/guides/teams.md").read_text("utf-8")
    named = re.search(r'pip install "\.\[(.*)\]"', page)[1]
    wanted = " ".join(setup["options.extras_require"][x] for x in named.split(","))
    with_pygame = [x for x in requires("gymnasium") if x.startswith("pygame")]
    extras = [re.search(r'extra == "(.*)"', x)[1] for x in with_pygame]
    assert "pettingzoo" in wanted and any(f"gymnasium[{x}]" in wanted for x in extras)


@pytest.mark.slow
def test_the_generated_tables_are_current():
    subprocess.run([sys.executable, ROOT / "tools/tables.py", "--check"], check=True)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("zensical"), reason="no docs extra")
def test_the_site_builds_with_no_warning():
    subprocess.run([sys.executable, ROOT / "tools/build_site.py"], check=True)
    assert "add_loss" in (ROOT / "build/site/reference/api/algorithms.html").read_text("utf-8")
    assert "<img" in (ROOT / "build/site/tutorials/11_self_play.html").read_text("utf-8")


def test_the_notebooks_are_committed_with_small_outputs():
    assert len(NOTEBOOKS) >= 12
    for path in NOTEBOOKS:
        cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        text = path.read_text("utf-8")
        assert "site-packages" not in text and "/tmp/" not in text and "image/" in text, path
        assert cells[-1].outputs and path.stat().st_size < 300_000, path


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda x: x.stem)
def test_a_notebook_runs(path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS")
    monkeypatch.delenv("MPLBACKEND")
    assert [cell for cell in executed(path).cells if cell.cell_type == "code"][-1].outputs
