"""Options for short runs. Each algorithm takes those of a case that it has.

Adam and RMSProp hide the size of a gradient, so the weights of losses go with other optimizers.
None takes an option back to its default, and `box` asks for Box actions.
"""

# ruff: noqa: C408

import jax
import numpy as np

import agents
from agents.options.option import describe


def own_network(*inputs):
    """For tensors and for arrays."""
    first, *_, last = 2 * jax.tree.leaves(inputs)
    return first * last[:, :1] / 2


class Lighter(agents.Sampler):
    @staticmethod
    def reweigh(weights):
        return weights * np.linspace(0.2, 1, len(weights), dtype="float32")

    def draw(self, count):
        rows, weights = super().draw(count)
        return rows, self.reweigh(weights)


SMALL = dict(n_envs=2, max_episode_steps=5, gamma=0.8, net_arch=(2,), dynamics_arch=(3,))
PLAIN_STEPS = dict(optimizer="sgd", learning_rate="linear:0.2,0.05", total_steps=50)
SHAPES = dict(activation="elu", leaf_arch=(2,), critic_arch=(3,))
NORMALIZED = dict(normalize_obs=True, normalize_reward=True, frame_stack=3, max_grad_norm=0.2)
COUNTED = dict(bonus="count", bonus_bins=1, bonus_scale=1.5, bonus_max=1.3)
TOLD = dict(bonus="info", bonus_scale=0.5, gradient_stats=True)
OWN = dict(actor=own_network, critic=own_network, net_arch=None, frame_stack=1)
APART = dict(optimizer="nesterov", actor_learning_rate=0.08, critic_learning_rate=0.03)
LASTING = dict(use_sde=True, log_std_init=-0.7)

ROLLOUT = SMALL | dict(n_steps=6, n_epochs=1, n_critic_updates=1, cg_max_steps=2)
LOSSES = dict(gae_lambda=0.6, vf_coef=0.3, avec_coef=0.4, ent_coef=0.2, normalize_returns=True)
EPOCHS = dict(n_epochs=2, batch_size=5, clip_range=0.03, clip_range_vf=0.02, n_critic_updates=2)
ROLLOUTS = {
    "joint": ROLLOUT | PLAIN_STEPS | SHAPES | NORMALIZED | COUNTED | LOSSES | EPOCHS,
    "apart": ROLLOUT | OWN | APART | TOLD | dict(critic_steps=2, log_std_init=-0.5, box=True),
    "shared": ROLLOUT | dict(learning_rate=0.01, share_trunk=True, separate_optimizers=True),
    "lasting": ROLLOUT | PLAIN_STEPS | LASTING | dict(distribution="squashed", box=True),
    "gru": ROLLOUT | dict(recurrent="gru", recurrent_size=2, learning_rate=0.01, batch_size=4),
    "lstm": ROLLOUT | PLAIN_STEPS | dict(recurrent="lstm", recurrent_size=1, whole_episodes=True),
    "next action": ROLLOUT | PLAIN_STEPS | dict(next_action_coef=0.3),
}
ROLLOUTS["lasting"] |= dict(ent_coef=0.1, learning_rate=0.03, total_steps=None)
A2C = {
    "joint": dict(normalize_advantage=True),
    "apart": dict(whole_episodes=True),
    "shared": dict(rms_prop_eps=0.01, activation="gelu"),
    "lstm": dict(critic_learning_rate=0.1, next_action_coef=0.3),
    "next action": dict(optimizer=None, use_rms_prop=False, learning_rate=0.01, activation="silu"),
}
PPO = {"joint": dict(normalize_advantage=False), "apart": dict(n_epochs=4, target_kl=0.001)}
TRPO = {
    "joint": dict(normalize_advantage=False, target_kl=0.02, cg_damping=0.02),
    "shared": dict(target_kl=0.5, cg_damping=0.001, line_search_max_iter=1),
    "lasting": dict(target_kl=0.05, cg_damping=0.01, line_search_shrinking_factor=0.7),
}
SHOWN = dict(demonstrations={"obs": np.random.default_rng(1).normal(size=(9, 3))}, signal="gail")
SHOWN |= dict(policy_coef=0.6, discriminator_coef=0.4)
IMITATION = {case: SHOWN | PPO.get(case, {}) for case in ROLLOUTS}
IMITATION["joint"] |= dict(normalize_reward=None)
IMITATION["lasting"] |= dict(signal=None, gamma=None, advantage_clip=0.05, normalize_advantage=True)
IMITATION["shared"] |= dict(demonstration_steps=4)

REPLAY = SMALL | dict(buffer_size=14, learning_starts=6, batch_size=4, train_freq=2, tau=0.3)
REPLAY |= dict(target_update_interval=3, n_experts=2)
EPSILON = dict(exploration_initial_eps=0.95, exploration_final_eps=0.35, exploration_fraction=0.6)
VARIANTS = dict(loss="squared", double=True, dueling=True, n_critics=3, policy_delay=3)
VARIANTS |= dict(target_policy_noise=0.7, target_noise_clip=0.6, noise_std=0.3, noise_decay=0.5)
TEMPERATURE = dict(ent_coef="auto", ent_coef_init=0.3, target_entropy=0.5)
TEMPERATURE |= dict(temperature_learning_rate=0.1)
SKILLS = dict(skill_size=3, skill_samples=4, dynamics_learning_rate=0.02)
RANKED = dict(prioritized=True, prioritized_alpha=0.8, prioritized_beta=0.7, prioritized_eps=0.3)
REPLAYS = {
    "joint": REPLAY | PLAIN_STEPS | SHAPES | NORMALIZED | COUNTED | EPSILON | VARIANTS | SKILLS,
    "apart": REPLAY | OWN | APART | TOLD | RANKED | dict(learning_rate=0.05, ent_coef=0.4),
    "lasting": REPLAY | LASTING | dict(learning_rate=0.01, td_lambda=0.6, sampler=Lighter),
    "quiet": REPLAY | dict(learning_rate=0.003, optimizer="rmsprop", noise="none"),
}
REPLAYS["joint"] |= TEMPERATURE | dict(learning_rate="linear:0.03,0.01", n_steps=3)
REPLAYS["apart"] |= dict(gradient_steps=2, discrete_skills=True, predict_change=False)
REPLAYS["lasting"] |= dict(noise="ou", ou_theta=0.8, ou_dt=0.5, activation="leaky_relu")
REPLAYS["quiet"] |= dict(double=True, tau=0.05)

CHANGES = {"A2C": A2C, "MomentA2C": A2C, "PPO": PPO, "AVECPPO": PPO, "TRPO": TRPO}
CHANGES |= {"AdversarialImitation": IMITATION}


def options_of(name):
    return describe(getattr(agents, name).Config)


def cases(name):
    """Each case's options, with none at its default, and whether its actions are a Box."""
    about, replays = options_of(name), issubclass(getattr(agents, name), agents.OffPolicyAgent)
    found = {}
    for case, shared in (REPLAYS if replays else ROLLOUTS).items():
        options = shared | CHANGES.get(name, {}).get(case, {})
        kept = {
            k: x for k, x in options.items() if k in about and x not in (None, about[k].default)
        }
        if name in ("SAC", "DADS"):  # `on_paper` has these as DQN and TD3 mean them
            kept = {
                k: x for k, x in kept.items() if k not in ("policy_delay", "target_update_interval")
            }
        if "recurrent" in kept or "recurrent" not in options:
            found[case] = kept, name != "DQN" if replays else "box" in options
    return found
