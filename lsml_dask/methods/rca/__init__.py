"""Relevant component analysis: plain, weighted, and on a kernel's features."""
