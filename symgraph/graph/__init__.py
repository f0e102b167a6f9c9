"""The graph core. Private: its public names are exported by `symgraph` and `symgraph.tensor`."""
