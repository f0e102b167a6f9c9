"""Large observations on their way from the envs into an update."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from agents.envs.shelf import Shelf
from helpers import fit, same, small, state
from worlds import screen


@given(
    st.lists(st.lists(st.sampled_from(["shelved", "foreign", "unused"]), max_size=6), max_size=3)
)
def test_a_block_holds_what_it_was_handed_and_is_never_written_again(rounds):
    shelf, number, handed = Shelf((6, 2), np.dtype("uint8")), 0, []
    for kinds in rounds:
        steps = [np.empty(2, "uint8") if x == "foreign" else shelf.take() for x in kinds]
        for x in steps:
            x[:] = number = number + 1
        steps = [x for x, kind in zip(steps, kinds, strict=True) if kind != "unused"]
        block, slots = shelf.hand_over(steps * 2)
        handed.append((block, slots, [x.tolist() for x in steps * 2]))
        assert block.ctypes.data % 64 == 0
        assert all(np.shares_memory(x, block) for x in steps if x.base is not None)
    assert all(block[slots].tolist() == wanted for block, slots, wanted in handed)


def test_frames_go_from_the_env_straight_into_the_block_that_the_update_reads(monkeypatch):
    copied, hand_over = [], Shelf.hand_over

    def noted(self, steps):
        block, slots = hand_over(self, steps)
        copied.append(len({id(x) for x in steps if not np.shares_memory(x, block)}))
        return block, slots

    monkeypatch.setattr(Shelf, "hand_over", noted)
    options = {"n_envs": 2, "critic": lambda x: x[:, 0, 0, :2], "actor": lambda x: x[:, 0, :2, 0]}
    fit(agent := small("A2C", screen(), net_arch=(64, 64), **options), 96)
    assert copied == [1] * 6  # the round's first, which the round before had as its last
    monkeypatch.setattr("agents.run.feeding._LARGE", np.inf)
    fit(plain := small("A2C", screen(), net_arch=(64, 64), **options), 96)
    assert len(copied) == 6 and same(state(agent), state(plain))
