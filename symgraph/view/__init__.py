"""Looking at a graph: as text, as a drawing, and in NetworkX."""
