"""Locally smooth metric learning (Chang and Yeung, 2007). `method.py` leads through it."""
