"""What an entry means: its typed formulas, its result dtypes and its derivatives."""
