"""Users' ops inside PyTorch. Only `load_torch_ops` imports this package, because it imports PyTorch."""
