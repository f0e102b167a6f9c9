"""A2C with a head for the second moment of the return (after Sobel 1982)."""

import symgraph as sg
import symgraph.tensor as T
from agents import A2C, Declaration, parts
from symgraph import nn


class MomentA2C(A2C):
    """Fits M to E[G²], and draws the baseline from N(V, max(M − V², 0)).

    The draw only adds noise of mean 0. What the agent offers is `variance`, not higher returns.
    """

    def declare(self, g: Declaration) -> None:
        super().declare(g)
        # M is V² and a head, with an optimizer of its own, because its errors dwarf the others.
        value, features = T.stop_gradient(g["value"]), T.stop_gradient(g["critic_features"])
        with sg.Scope("moment"):
            g["moment"] = value**2 + nn.layers.Dense(features, 1, W=nn.initializers.zeros)[:, 0]
        g["variance"] = T.maximum(g["moment"] - value**2, 0)

        # G − r is γ (1 − d) times the next return, so this is r² + 2γ(1 − d) r G′.
        first = g["reward"] ** 2 + 2 * g["reward"] * (g["returns"] - g["reward"])
        rows = first, g.next(g["moment"]), g["terminated"], g["truncated"]
        how = {"gamma": g.option("gamma") ** 2, "trace": g.option("gae_lambda")}
        g["moment_target"] = g.fixed(g.over_time(parts.lambda_returns, *rows, **how))
        g["moment_loss"] = g.mean((g["moment_target"] - g["moment"]) ** 2)
        g.minimize(g["moment_loss"], name="moment", optimizer=g.optimizer())
        g.watch("moment_loss")
        g.watch("variance")

        noise = T.sqrt(g["variance"]) * T.random.normal(T.shape(value))
        g.replace("baseline", g["baseline"] + g.fixed(noise))
