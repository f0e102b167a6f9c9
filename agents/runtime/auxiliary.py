"""Options that are edits of whatever an algorithm declared: bonuses, and the next-action head."""

from typing import Any

import symgraph as sg
import symgraph.tensor as T
from agents import parts
from agents.parts.novelty import VisitCounts, distillation_error
from agents.runtime.declaration import Declaration
from symgraph import nn


def add_bonus(g: Declaration, config: Any) -> None:
    """Learn from r + clip(scale · u, 0, max), where u says how new the transition is."""
    with sg.Scope("bonus"):
        if config.bonus == "count":
            fields = [("obs", x) for x in g._seen.leaves] + [
                ("action", x) for x in g._actions.leaves
            ]
            counts = VisitCounts([(x, g._fields[x.name(f)]) for f, x in fields], config.bonus_bins)
            g.track(counts.updates)
            novelty = counts.novelty
        elif config.bonus == "rnd":
            error = distillation_error(g["next_obs"])
            g["rnd_error"], g["rnd_loss"] = error, g.mean(error)
            # The error itself falls by orders of magnitude, which no one scale would suit.
            novelty = g.fixed(error / (g["rnd_loss"] + 1e-20))
            g.minimize(g["rnd_loss"], name="rnd")
            g.watch("rnd_loss")
        else:
            novelty = g.info("exploration_bonus")
    g["bonus"] = T.clip(g.option("bonus_scale") * novelty, 0, g.option("bonus_max"))
    if g["reward"] not in sg.ancestors(g._body.objectives):
        raise ValueError("A bonus would have no effect, because this agent reads no reward.")
    g.replace("reward", g["reward"] + g["bonus"])
    g.watch("bonus")


def add_next_action_head(g: Declaration) -> None:
    """Predict the next action from the features and this one, except at an episode's end."""
    if any(leaf.is_box for leaf in g._actions.leaves):
        raise ValueError(f"next_action_coef needs discrete actions, not {g.action_space}.")
    actions = parts.Enumeration(g.action_space)
    taken, going = actions.index(g["action"]), ~(g["terminated"] | g["truncated"])
    following = g.fixed(g.over_time(lambda x: T.roll(x, -1, 0), taken))
    known = g.fixed(g.over_time(lambda x: T.index_update(x, -1, False), going)) * g.weight
    with sg.Scope("next_action"):
        both = T.concatenate([g["features"], T.one_hot(taken, actions.n)], -1)
        logits = nn.layers.Dense(T.tanh(nn.layers.Dense(both, 64)), actions.n)
    count = T.maximum(known.sum(), 1e-8)
    loss = (known * nn.losses.sparse_softmax_crossentropy_logits(following, logits)).sum() / count
    g["next_action_logits"] = logits
    g.add_loss("next_action_loss", loss, weight=g.option("next_action_coef"))
    g.watch("next_action_accuracy", (known * (logits.argmax(-1) == following)).sum() / count)
