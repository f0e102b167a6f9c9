"""Declaring, checking and reading options; the presets; and finding an algorithm by name."""
