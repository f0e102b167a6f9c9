"""What jobs ask of Ray, with a stand-in for it. test_ray.py has the real one."""

import sys
import types

import pytest


@pytest.mark.parametrize("verb", ["train", "tune"])
def test_jobs_ask_an_open_connection_to_ray_for_a_gpu(verb, cli, monkeypatch):
    def remote(**needs):
        raise ValueError(f"asked for {needs['num_gpus']} GPU")

    ray = types.SimpleNamespace(  # with no init and no shutdown
        is_initialized=lambda: True, cluster_resources=lambda: {"GPU": 2}, remote=remote
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    assert "asked for 1 GPU" in cli(f"{verb} a2c CartPole-v1 --device gpu --ray auto", 2)
