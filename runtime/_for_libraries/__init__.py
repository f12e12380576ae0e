"""Parts of PyTorch's top level and private modules that libraries use. Each loads when it is first named."""
