"""Turns parsed formulas into expressions: names, types, calls and overloads."""
