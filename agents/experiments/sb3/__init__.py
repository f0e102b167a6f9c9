"""What a user of Stable-Baselines3 already has: hyperparameter files, and saved policies."""
