"""The command line, and the presets. Private: the flags are the public interface."""
