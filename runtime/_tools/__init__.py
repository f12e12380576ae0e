"""The parts of the `gradsmith` command that run ops."""
