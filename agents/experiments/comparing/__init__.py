"""Comparing groups of runs, with the statistics of Agarwal et al. (2021)."""
