"""Envs with several actors."""
