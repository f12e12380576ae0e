"""Descriptions of how a DTensor would be spread over ranks. Libraries make them as they load."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Placement:
    pass


@dataclasses.dataclass(frozen=True)
class Replicate(Placement):
    pass


@dataclasses.dataclass(frozen=True)
class Shard(Placement):
    dim: int


@dataclasses.dataclass(frozen=True)
class Partial(Placement):
    reduce_op: str = "sum"
