"""Fuses the functions that a pointwise or rowwise entry cannot say, as entries with named indices."""
