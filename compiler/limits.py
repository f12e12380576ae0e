"""The stated limits of an op file. Each is far above what a person writes, and is refused at once."""

FILE_BYTES = 1_000_000
ENTRIES = 2000
YAML_DEPTH = 12
YAML_ITEMS = 100_000
FORMULA_CHARACTERS = 20_000
FORMULA_DEPTH = 100
INLINED_OPERATIONS = 2000
GRADIENT_OPERATIONS = 10_000
NAME_CHARACTERS = 100
SUBSCRIPTS = 12

# The C core has arrays of these sizes.
PARAMETERS = 32
RESULTS = 8
