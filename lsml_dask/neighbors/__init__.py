"""Nearest neighbours: exact when small, by k-means cells when large."""
