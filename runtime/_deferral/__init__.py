"""`compile`, `explain` and `capture`. The core keeps the launches, and the compiler fuses them."""
