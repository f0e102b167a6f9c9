"""JAX functions that XLA's own would run slowly on a CPU. Nothing here knows of graphs."""
