"""What an algorithm writes: `g`, and the Spec that comes of it."""
