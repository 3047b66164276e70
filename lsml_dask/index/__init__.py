"""A generation in memory and on disk: reading it, writing it, and the one function that commits it."""
