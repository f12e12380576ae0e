"""Opens the card for the core, and compiles its kernels."""
