"""The named tuples that ops with several results return."""

from gradsmith._return_types import named_tuple

_FIELDS = dict.fromkeys(
    ("cummax", "cummin", "kthvalue", "max", "median", "min", "mode", "nanmedian", "sort", "topk"), ("values", "indices")
) | {"aminmax": ("min", "max"), "qr": ("Q", "R"), "slogdet": ("sign", "logabsdet"), "svd": ("U", "S", "V")}

globals().update({name: named_tuple(name, fields) for name, fields in _FIELDS.items()})
