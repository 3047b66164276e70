"""Computing embeddings: a refit of the whole chain, or placing new items with the chain that there is."""
