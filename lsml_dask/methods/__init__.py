"""The methods, a folder each, and what they share. `registry.py` lists them."""
