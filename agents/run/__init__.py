"""Compiling Steps for devices, and feeding them from envs or recorded data."""
