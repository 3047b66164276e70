"""Naming kinds: which items are most worth a name, and which of the named kinds every other item is of."""
