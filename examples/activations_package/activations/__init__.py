"""Fused activations. The wheel holds them compiled, next to their op file."""

from pathlib import Path

import gradsmith

OP_FILE = Path(__file__).with_name("ops.yaml")

_ops = gradsmith.load_ops(OP_FILE)
squared_relu = _ops.squared_relu
star_relu = _ops.star_relu
