"""An algorithm that `symgraph train SymlogPPO ENV` finds."""

import agents
import symgraph.tensor as T


class SymlogPPO(agents.PPO):
    """PPO on the symlog of its observations."""

    def declare(self, g: agents.Declaration) -> None:
        super().declare(g)
        g.replace("obs", T.symlog(g["obs"]))
