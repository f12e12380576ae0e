"""The files and folders that the runtime writes."""
