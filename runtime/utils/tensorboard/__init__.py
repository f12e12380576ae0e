"""Writes logs for TensorBoard. It needs the `tensorboard` package."""

from gradsmith.utils.tensorboard.writer import FileWriter, SummaryWriter

__all__ = ["FileWriter", "SummaryWriter"]
