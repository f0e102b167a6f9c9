"""Replay is never in memory twice."""

import sys

import pytest

import agents
from helpers import ROOT, fit, python, same, small, state
from worlds import screen

PEAK = """
import sys, agents
from worlds import screen

task, rows, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
if task == "save":
    options = {"frame_stack": 4, "learning_starts": rows, "total_steps": rows, "n_envs": 8}
    agent = agents.DQN(screen(), buffer_size=rows, batch_size=2, **options)
    agent.fit(progress=False)
    agent.save(folder)
else:
    agents.load(folder, screen())
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def test_a_buffer_that_is_read_a_few_rows_at_a_time_comes_back_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("agents.parts.state._PIECE", 3 * 16**2)
    env = screen((16, 16))
    fit(agent := small("DQN", env, buffer_size=50, frame_stack=2), 72)
    agent.save(tmp_path)
    assert same(state(agent, "/replay"), state(agents.load(tmp_path, env), "/replay"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_saving_and_loading_frames_takes_no_second_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")  # without optimising, a step takes ten times as long
    for task in ("save", "load"):
        few, many = (
            1024 * int(python(PEAK, task, rows, tmp_path / str(rows), cwd=ROOT / "tests"))
            for rows in (1000, 101_000)
        )
        assert 0.8 < (many - few) / (100_000 * 84**2) < 1.3, task
