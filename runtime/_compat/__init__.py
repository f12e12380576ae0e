"""What programs written for PyTorch, and files that it or an earlier release wrote, expect to find."""
