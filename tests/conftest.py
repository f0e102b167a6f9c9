import os

os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")  # a GPU defaults to TF32
os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

import hypothesis
import pytest

import symgraph as sg

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def graph():
    with sg.Graph(seed=0) as fresh:
        yield fresh
