"""An edit that `--edit symlog_reward` finds."""

import agents
import symgraph.tensor as T


@agents.named_edit
def symlog_reward(g: agents.Declaration, *, scale: agents.Float = 1.0) -> None:
    """Learn from the symlog of `scale` times the reward."""
    g.replace("reward", T.symlog(scale * g["reward"]))
