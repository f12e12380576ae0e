"""What `vmap` stands on: its levels, and the rules that batch hand-written kernels."""
