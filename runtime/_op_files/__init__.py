"""Users' op files at run time: their builds, their loaders, and their op-by-op form."""
