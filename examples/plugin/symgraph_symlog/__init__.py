"""An example of a plugin: the op `T.symlog`, and the algorithm `SymlogPPO`."""
