"""Finding what a forgotten item leaves in a store, and blanking it."""
