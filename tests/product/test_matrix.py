"""Every pair of choices among agents, spaces, options and loops."""

import random

import numpy as np
import pytest

import matrix
from helpers import ROOT, fit, same, state, weights

ROWS = matrix.covering()


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(row, id=f"{i}-{row['agent']}", marks=[pytest.mark.slow] * bool(i % 16))
        for i, row in enumerate(ROWS)
    ],
)
def test_an_allowed_combination_trains_acts_legally_and_is_saved(row, tmp_path):
    built = matrix.build(row)
    fit(built, 32)
    agent = built[1] if row["population"] else built
    last, fresh = agent.history.rows[-1], matrix.build(row | {"population": False})
    assert (
        last["episode_return"] == 4 and last["updates"] > 0 and np.isfinite([*last.values()]).all()
    )
    assert agent.evaluate(1).mean == 4
    agent.save(tmp_path)
    fresh.seed = agent.seed
    fresh.reset()
    assert not same(weights(fresh), weights(agent))
    fresh.restore(tmp_path)
    assert same(state(fresh), state(agent))


@pytest.mark.parametrize("rule", matrix.REFUSED, ids=lambda rule: f"{rule[1][0]}-{rule[2]}")
def test_a_pair_with_no_meaning_is_refused_at_construction(rule):
    a, xs, b, ys, _ = rule
    alone = "No agent" in rule[-1] or (a, b) == ("agent", "use_sde")  # no row breaks just these
    others = [x for x in (*matrix.REFUSED, *matrix.IMPOSSIBLE) if x is not rule]
    for x in xs:
        options = (
            matrix.PLAIN | {"actions": k, a: x, b: random.Random(0).choice(ys)}
            for k in matrix.ACTIONS
        )
        row = next(row for row in options if alone or matrix.allowed(row, others))
        with pytest.raises(ValueError, match=f"{b}|Use "):
            matrix.build(row)


def test_the_docs_have_this_table():
    assert "\n".join(matrix.table()) in (ROOT / "docs/envs.md").read_text("utf-8")
