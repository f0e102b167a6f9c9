"""The base of algorithms that learn from each rollout once."""

from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

from agents.base.networks import Networked
from agents.declare.declaration import Declaration
from agents.learn import learners
from agents.options.config import OnPolicyConfig


class OnPolicyAgent(Networked):
    """Collects `n_steps` from each env, learns from them, and drops them.

    If its Config has `n_epochs` and `batch_size`, it makes that many passes in minibatches.
    """

    Config: TypeAlias = OnPolicyConfig
    config: Config
    search_space: ClassVar[Mapping[str, Any]] = {
        **Networked.search_space,
        "n_steps": [8, 16, 32, 64, 128, 256, 512],
        "ent_coef": (1e-6, 0.05),
    }

    @property
    def whole_episodes(self) -> bool:
        """Whether transitions wait until their episode has ended."""
        return self.config.whole_episodes

    @property
    def n_epochs(self) -> int:
        """The passes over each rollout."""
        return self.config.n_epochs

    def make_learner(self, g: Declaration) -> learners.Learner:
        n_steps, n_epochs = self.config.n_steps, self.n_epochs
        if self.whole_episodes:
            return learners.Episodes(n_steps=n_steps, n_epochs=n_epochs)
        return learners.Epochs(
            n_steps=n_steps, n_epochs=n_epochs, batch_size=self.config.batch_size
        )
