"""A run of `lsml index`: its settings, its survey of the source, its plan, and the job that carries that out."""
