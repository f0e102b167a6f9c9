"""What to say to someone who uses one of Stable-Baselines3's names."""

PORTING = {
    "policy": "The network follows from the spaces, so the env comes first: PPO('CartPole-v1').",
    "policy_kwargs": "Its entries are options here: net_arch, critic_arch, activation and so on.",
    "verbose": "Use fit(progress=False) for silence.",
    "tensorboard_log": "Use fit(writers=[agents.TensorBoard(folder)]).",
    "action_noise": "Use noise='normal' or 'ou', and noise_std.",
    "learn": "Use fit(steps).",
    "num_timesteps": "Use steps.",
    "get_env": "The agent keeps its envs to itself; evaluate makes new ones.",
}
