"""How an op runs: its fused loops, its op-by-op form, and what its Node saves."""
