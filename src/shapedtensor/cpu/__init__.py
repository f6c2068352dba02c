"""Rewrites a traced program into one that XLA runs faster on the CPU."""
