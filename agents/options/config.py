"""The options that every agent has, and those of the two families."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import optax

from agents.envs.resolve import resolve
from agents.envs.source import Source
from agents.options.edit_list import Edits
from agents.options.option import Float, changed, describe, option, redefines, unmet
from agents.options.wrapper_list import Wrappers
from agents.parts.networks import CNN, Activation, Body

_PRIORITIZED = {"prioritized": True}
_HINDSIGHT = {"hindsight": ...}
_RECURRENT = {"recurrent": ...}
_SDE = {"use_sde": True}
_MOST = 2**30  # counts that the graph holds in 32 bits


@dataclass(frozen=True, kw_only=True)
class Config:
    """The options of all agents. Values are checked, and may be given as text.

    A subclass lists in `fixed` the inherited options that it holds at their defaults.
    """

    fixed: ClassVar[tuple[str, ...]] = ()

    # What agents go by, unless a subclass makes it an option. With no annotation it is none here.
    actor = critic = actor_arch = critic_arch = recurrent = distribution = cast(Any, None)
    next_action_coef = cast(Any, None)
    recurrent_size = 64
    use_sde = use_expln = recurrent_first = False
    sde_sample_freq = -1

    n_envs: int = option(1, "Envs that run side by side.", low=1, high=2**20)
    gamma: Float = option(0.99, "The discount.", low=0, high=1)
    learning_rate: Float = option(3e-4, "The optimizer's step size.", low=0)
    optimizer: Literal["adam", "rmsprop", "sgd", "nesterov"] | Any | None = option(
        None, "In Python also an Optimizer class, or optax's function or transformation."
    )
    net_arch: tuple[int, ...] = option(
        (64, 64), "The widths of the hidden layers.", low=1, high=2**15
    )
    leaf_arch: tuple[int, ...] = option(
        (), "The widths of layers for each leaf of a nested input.", low=1, high=2**15
    )
    activation: Activation = option("tanh", "The hidden layers' activation.")
    ortho_init: bool = option(True, "Orthogonal first weights; else uniform, as in PyTorch.")
    network: Body = option(
        "mlp", "With simba, each width is a residual block, and observations are standardised."
    )
    cnn: CNN = option("auto", "The network for images; auto goes by their size.")
    cnn_features: int | None = option(
        None, "The width of its last layer; by default its paper's.", low=1, high=2**15
    )
    share_cnn: bool = option(
        False, "One CNN for actor and critic; in an off-policy agent, for all its critics."
    )
    layer_norm: bool = option(False, "A layer norm before each activation.")
    dropout_rate: Float | None = option(
        None, "The share of hidden units that updates drop.", low=0, high=0.99
    )
    reset_every: int | None = option(
        None, "Steps between resets of all weights and their optimizers.", low=0, high=2**29
    )
    normalize_obs: bool = option(False, "Standardise Box observations by running moments.")
    normalize_reward: bool = option(False, "Scale rewards by the running deviation of returns.")
    frame_stack: int = option(
        1, "How many of the last observations the networks see.", low=1, high=64
    )
    action_mask: bool = option(True, "Obey an action_mask in the observation or in info.")
    bonus: Literal["count", "rnd", "info"] | None = option(
        None, "An exploration bonus that is learned from and not reported."
    )
    bonus_scale: Float = option(1.0, "Its weight.", low=0, only_with={"bonus": ...})
    bonus_max: Float = option(1.0, "Its limit, after the weight.", low=0, only_with={"bonus": ...})
    bonus_bins: int = option(
        10, "The counted cells along each axis.", low=1, high=2**20, only_with={"bonus": "count"}
    )
    edits: Edits = option(Edits(), "Named edits, made in this order.")
    gradient_stats: bool = option(False, "Log the sizes of weights and gradients.")
    log_info: tuple[str, ...] = option((), "Keys of info to log, as of each episode's last step.")
    max_episode_steps: int | None = option(
        None, "The time limit; by default the env's.", low=1, high=_MOST
    )
    env_kwargs: Mapping[str, Any] | None = option(None, "Arguments for gymnasium.make.")
    wrappers: Wrappers = option(Wrappers(), "Gymnasium wrappers for the env, the innermost first.")
    total_steps: int | None = option(
        None, "The env steps that schedules run over; by default the first fit's.", low=1
    )
    loop: Literal["auto", "host", "compiled"] = option(
        "auto", "Step the env from Python, or inside XLA; auto compiles where it can."
    )
    workers: int = option(
        0, "Processes that step the envs of the host loop; 0 for none.", low=0, high=1024
    )
    device: Literal["auto", "cpu", "gpu"] = option("auto", "Where the agent runs.")
    devices: int = option(
        1, "How many of them divide its envs, batches and replay.", low=1, high=2**14
    )

    def __post_init__(self) -> None:
        options = describe(type(self), fixed=True)
        for name, about in options.items():
            object.__setattr__(self, name, about.read(vars(self)[name]))
        for name, about in options.items():
            if vars(self)[name] != about.default and (needed := unmet(name, options, vars(self))):
                raise ValueError(f"{name} has an effect only with {needed}.")
        rates = [name for name in options if name.endswith("learning_rate")]
        if isinstance(self.optimizer, optax.GradientTransformation) and changed(self, rates):
            raise ValueError(
                "An optax transformation has its own rate, so a learning rate would have no "
                "effect. Pass the function instead: optimizer=optax.adamw."
            )

    def inherited(self, name: str) -> Any:
        """An option's value; but its first default where a subclass has taken its name.

        A subclass does that by declaring it with `option` or with another type. So a program
        that had an option of this name before the library did goes on as it was.
        """
        if name not in vars(self):  # it is no option of this algorithm
            return getattr(self, name)
        first = redefines(cast(Any, type(self)), name)
        return vars(self)[name] if first is None else first.default

    @property
    def steps_per_round(self) -> int:
        """The steps of each env between rounds of learning."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class PolicyConfig(Config):
    """The options of a stochastic policy."""

    distribution: Literal["normal", "squashed", "beta", "mixture"] | Any = option(
        "normal", "That of Box actions; or a dict with one for each leaf."
    )
    log_std_init: float = option(
        0.0, "The first log standard deviation of Box actions.", schedule=False
    )
    use_sde: bool = option(False, "Explore with noise that is linear in the features.")
    sde_sample_freq: int = option(
        -1,
        "Steps between its draws; -1 for those of a round.",
        low=-1,
        high=2**24,
        only_with=_SDE,
    )
    use_expln: bool = option(
        False, "Let its σ grow as 1 + log(1 + x) where eˣ would pass 1.", only_with=_SDE
    )
    actor: Callable[..., Any] | None = option(
        None, "A function from observations to features, or an Actor subclass."
    )


@dataclass(frozen=True, kw_only=True)
class OnPolicyConfig(PolicyConfig):
    """The options of agents that learn from each rollout once."""

    # A subclass may make these options.
    n_epochs = 1
    batch_size = cast(int | None, None)
    whole_episodes = False

    n_steps: int = option(128, "Steps of each env between updates.", low=1, high=2**24)
    ent_coef: Float = option(0.0, "The weight of the entropy bonus.")
    max_grad_norm: Float | None = option(0.5, "The limit of the gradient's global norm.", low=0)
    recurrent: Literal["lstm", "gru"] | None = option(None, "A cell after the hidden layers.")
    recurrent_size: int = option(64, "Its width.", low=1, high=2**13, only_with=_RECURRENT)
    recurrent_first: bool = option(
        False, "Put it before the hidden layers instead.", only_with=_RECURRENT
    )
    next_action_coef: Float | None = option(
        None, "The weight of a head that predicts the next action.", low=0
    )

    @property
    def steps_per_round(self) -> int:
        return self.n_steps


@dataclass(frozen=True, kw_only=True)
class OffPolicyConfig(Config):
    """The options of agents that learn from a replay buffer."""

    target_update_interval = cast(int | None, None)  # a subclass may make it an option

    activation: Activation = "relu"
    ortho_init: bool = False
    buffer_size: int = option(1_000_000, "Transitions that replay holds.", low=1, high=2**28)
    learning_starts: int | Literal["ready", "full"] = option(
        100, "Env steps of random actions first; ready fills a batch, and full the buffer.", low=0
    )
    batch_size: int = option(256, "Transitions in one update.", low=1, high=2**24)
    train_freq: int = option(1, "Steps of each env between rounds of updates.", low=1, high=2**24)
    gradient_steps: int = option(
        1, "Updates in a round; -1 for one per env step.", low=-1, high=_MOST
    )
    tau: Float = option(
        0.005, "How far a target moves toward its network; 1 copies.", low=0, high=1
    )
    n_steps: int = option(1, "Rewards in a target, before it bootstraps.", low=1, high=1024)
    td_lambda: Float | None = option(
        None, "Peng's Q(λ), on chunks of n_steps; of 8 if that is 1.", low=0, high=1
    )
    prioritized: bool = option(False, "Replay rows in proportion to their TD errors.")
    prioritized_alpha: Float = option(0.6, "The errors' exponent.", low=0, only_with=_PRIORITIZED)
    prioritized_beta: Float = option(
        0.4, "The importance weights' exponent.", low=0, high=1, only_with=_PRIORITIZED
    )
    prioritized_eps: Float = option(1e-6, "Added to each error.", low=0, only_with=_PRIORITIZED)
    hindsight: Literal["future", "final", "episode"] | None = option(
        None, "Also learn from goals that were reached: later in the episode, last, or at any step."
    )
    n_sampled_goal: int = option(
        4, "Rows with such a goal for each with its own.", low=1, high=2**16, only_with=_HINDSIGHT
    )
    hindsight_info: tuple[str, ...] = option(
        (), "The numbers in info that compute_reward reads.", only_with=_HINDSIGHT
    )
    recurrent: Literal["lstm", "gru"] | None = option(
        None, "A cell after the hidden layers. batch_size then counts sequences."
    )
    recurrent_size: int = option(64, "Its width.", low=1, high=2**13, only_with=_RECURRENT)
    sequence_length: int = option(
        16,
        "The steps of a sequence that are learned from.",
        low=1,
        high=2**12,
        only_with=_RECURRENT,
    )
    burn_in: int = option(
        8,
        "The steps before those, which only warm the memory up.",
        low=0,
        high=2**12,
        only_with=_RECURRENT,
    )
    sampler: Callable[..., Any] | None = option(
        None, "A Sampler subclass, which wraps the sampler of the other options."
    )
    critic: Callable[..., Any] | None = option(
        None, "A function from the critic's inputs to features, or a Critic subclass."
    )

    @property
    def steps_per_round(self) -> int:
        return self.train_freq

    @property
    def window(self) -> int:
        """The rows that a target is computed from."""
        return 8 if self.td_lambda is not None and self.n_steps == 1 else self.n_steps


def resolve_with(env: Any, options: Mapping[str, Any]) -> Source:
    """`env` as the `env_kwargs` and `wrappers` among these options make it, before any agent is."""
    known = describe(Config)
    kwargs, wrappers = (known[x].read(options.get(x)) for x in ("env_kwargs", "wrappers"))
    return resolve(env, kwargs=kwargs, wrappers=wrappers)
