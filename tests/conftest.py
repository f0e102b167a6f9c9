import collections
import os
import shlex
import signal
from importlib.metadata import version

os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")  # a GPU defaults to TF32
# Compiling is most of these tests' time. An XLA that does not know a flag aborts, hence the check.
_QUICK = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
_QUICK += " --xla_cpu_use_fusion_emitters=false" * version("jaxlib").startswith("0.10.")
os.environ.setdefault("XLA_FLAGS", _QUICK)
os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

import hypothesis
import jax
import pytest

import symgraph as sg
from agents.experiments.cli import main
from symgraph.graph import programs

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def graph():
    with sg.Graph(seed=0) as fresh:
        yield fresh


@pytest.fixture
def xla_compilations(monkeypatch):
    """Names what XLA really compiles, apart from the agent's own counter."""
    seen = []
    monkeypatch.setattr("symgraph.graph.programs._known", collections.OrderedDict())

    def listen(event, seconds, fun_name=None, **_):
        seen.extend([fun_name] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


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


@pytest.fixture
def lowered(monkeypatch):
    """Collects each program of the agents that XLA is given."""
    seen, compiling = [], programs._compiling
    monkeypatch.setattr(programs, "_known", collections.OrderedDict())
    monkeypatch.setattr(programs, "_compiling", lambda *x: seen.append(x[1]) or compiling(*x))
    return seen


def pytest_runtest_setup(item):
    if item.get_closest_marker("devices") and jax.local_device_count() < 4:
        pytest.skip("it needs JAX_NUM_CPU_DEVICES=4")
