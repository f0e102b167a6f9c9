"""The tools around an experiment: the command line, presets, comparing, tuning and export."""
