"""Nested containers as a flat list of leaves and a structure. A library can register containers of its own."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from gradsmith import _tree
from gradsmith._size import Size

Context: TypeAlias = Any
PyTree: TypeAlias = Any
KeyEntry: TypeAlias = Any
KeyPath: TypeAlias = tuple[Any, ...]
FlattenFunc: TypeAlias = Callable[[Any], tuple[list[Any], Any]]
UnflattenFunc: TypeAlias = Callable[[Any, Any], Any]
FlattenWithKeysFunc: TypeAlias = Callable[[Any], tuple[list[tuple[Any, Any]], Any]]
_IsLeaf: TypeAlias = Callable[[Any], bool] | None


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        return getattr(obj, self.name)


class NodeDef(NamedTuple):
    type: Any
    flatten_fn: FlattenFunc
    unflatten_fn: UnflattenFunc
    flatten_with_keys_fn: FlattenWithKeysFunc | None


def _keyed(flatten: FlattenFunc, keys: Callable[[Any], Iterable[Any]]) -> FlattenWithKeysFunc:
    def flatten_with_keys(node: Any) -> tuple[list[tuple[Any, Any]], Any]:
        items, context = flatten(node)
        return list(zip(keys(node), items, strict=True)), context

    return flatten_with_keys


def _dict_flatten(node: Any) -> tuple[list[Any], Any]:
    return list(node.values()), list(node)


def _dict_unflatten(values: Iterable[Any], context: Any) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


def _positions(node: Any) -> Iterable[Any]:
    return map(SequenceKey, range(len(node)))


def _keys(node: Any) -> Iterable[Any]:
    return map(MappingKey, node)


_dict_flatten_with_keys = _keyed(_dict_flatten, _keys)
_BUILT_IN: list[tuple[Any, FlattenFunc, UnflattenFunc, Callable[[Any], Iterable[Any]]]] = [
    (tuple, lambda node: (list(node), None), lambda items, _: tuple(items), _positions),
    (Size, lambda node: (list(node), None), lambda items, _: Size(items), _positions),
    (list, lambda node: (list(node), None), lambda items, _: list(items), _positions),
    (deque, lambda node: (list(node), node.maxlen), deque, _positions),
    (dict, _dict_flatten, _dict_unflatten, _keys),
    (OrderedDict, _dict_flatten, lambda items, keys: OrderedDict(_dict_unflatten(items, keys)), _keys),
    (
        defaultdict,
        lambda node: (list(node.values()), [node.default_factory, list(node)]),
        lambda items, context: defaultdict(context[0], _dict_unflatten(items, context[1])),
        _keys,
    ),
    (
        namedtuple,
        lambda node: (list(node), type(node)),
        lambda items, kind: kind(*items),
        lambda node: map(GetAttrKey, node._fields),
    ),
]
SUPPORTED_NODES = {
    kind: NodeDef(kind, flatten, unflatten, _keyed(flatten, keys)) for kind, flatten, unflatten, keys in _BUILT_IN
}


def register_pytree_node(
    cls: type,
    flatten_fn: FlattenFunc,
    unflatten_fn: UnflattenFunc,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: object = None,
    from_dumpable_context: object = None,
    flatten_with_keys_fn: FlattenWithKeysFunc | None = None,
) -> None:
    """Makes a class a container, here and in `func`. A structure cannot be stored, so three arguments have no use."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as a pytree node")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)
    _tree.REGISTERED[cls] = flatten_fn, unflatten_fn


_register_pytree_node = register_pytree_node


def register_dataclass(cls: Any, *, serialized_type_name: str | None = None) -> None:
    """Registers a dataclass whose fields are its children, apart from those that are None."""

    def present(node: Any) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if getattr(node, field.name) is not None]

    def flatten(node: Any) -> tuple[list[Any], Any]:
        return [getattr(node, name) for name in present(node)], present(node)

    def unflatten(items: Any, names: Any) -> Any:
        return cls(**dict.fromkeys(field.name for field in dataclasses.fields(cls)) | _dict_unflatten(items, names))

    with_keys = _keyed(flatten, lambda node: map(GetAttrKey, present(node)))
    register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=with_keys)


def is_namedtuple_instance(obj: object) -> bool:
    return isinstance(obj, tuple) and hasattr(obj, "_fields")


def _get_node_type(tree: Any) -> Any:
    return namedtuple if type(tree) not in SUPPORTED_NODES and is_namedtuple_instance(tree) else type(tree)


def tree_is_leaf(tree: Any, is_leaf: _IsLeaf = None) -> bool:
    return _get_node_type(tree) not in SUPPORTED_NODES or (is_leaf is not None and is_leaf(tree))


class TreeSpec:
    """A container's class, what else is needed to rebuild it, and the structures of its children."""

    def __init__(self, type: Any, context: Any, children_specs: list[TreeSpec]) -> None:
        self.type, self.context, self.children_specs = type, context, children_specs
        self.num_children = len(children_specs)
        self.num_nodes: int = 1 + sum(child.num_nodes for child in children_specs)
        self.num_leaves: int = 1 if type is None else sum(child.num_leaves for child in children_specs)

    @property
    def _context(self) -> Any:
        return self.context

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        return (self.type, self.context, self.children_specs) == (other.type, other.context, other.children_specs)

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))

    def __repr__(self) -> str:
        return "*" if self.is_leaf() else f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        return self.children_specs[index]

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        if len(leaves := list(leaves)) != self.num_leaves:
            raise ValueError(f"the structure {self} has {self.num_leaves} leaves, but {len(leaves)} were given")
        return self._around(iter(leaves))

    def _around(self, leaves: Iterator[Any]) -> Any:
        if self.is_leaf():
            return next(leaves)
        items = [child._around(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(items, self.context)

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """What `tree` has where this structure has its leaves."""
        if self.is_leaf():
            return [tree]
        kind, mappings = _get_node_type(tree), (dict, OrderedDict, defaultdict)
        if kind in mappings and self.type in mappings:
            keys = self.context[1] if self.type is defaultdict else self.context
            fits, items = set(keys) == set(tree), [tree.get(key) for key in keys]
        elif fits := kind is self.type:
            items, context = SUPPORTED_NODES[kind].flatten_fn(tree)
            fits = len(items) == self.num_children and (kind is deque or context == self.context)
        if not fits:
            raise ValueError(f"a tree of the structure {tree_structure(tree)} does not match {self}")
        return [
            leaf for child, item in zip(self.children_specs, items, strict=True) for leaf in child.flatten_up_to(item)
        ]


class LeafSpec(TreeSpec):
    def __init__(self) -> None:
        super().__init__(None, None, [])


treespec_leaf = LeafSpec
_LEAF = LeafSpec()


def tree_flatten(tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    leaves = []

    def visit(node: Any) -> TreeSpec:
        if tree_is_leaf(node, is_leaf):
            leaves.append(node)
            return _LEAF
        kind = _get_node_type(node)
        items, context = SUPPORTED_NODES[kind].flatten_fn(node)
        return TreeSpec(kind, context, [visit(item) for item in items])

    return leaves, visit(tree)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten takes the leaves and then a TreeSpec, not a {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_leaves(tree: Any, is_leaf: _IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_iter(tree: Any, is_leaf: _IsLeaf = None) -> Iterator[Any]:
    return iter(tree_leaves(tree, is_leaf))


def arg_tree_leaves(*args: Any, **kwargs: Any) -> list[Any]:
    return tree_leaves((args, kwargs))


def tree_structure(tree: Any, is_leaf: _IsLeaf = None) -> TreeSpec:
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: _IsLeaf = None) -> Any:
    leaves, structure = tree_flatten(tree, is_leaf)
    return structure.unflatten(map(func, leaves, *map(structure.flatten_up_to, rests)))


def tree_map_(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: _IsLeaf = None) -> Any:
    leaves, structure = tree_flatten(tree, is_leaf)
    deque(map(func, leaves, *map(structure.flatten_up_to, rests)), maxlen=0)
    return tree


def _test(wanted: Any) -> Callable[[Any], bool]:
    """`wanted` is a class, several of them, or a predicate."""
    return wanted if callable(wanted) and not isinstance(wanted, type) else lambda leaf: isinstance(leaf, wanted)


def map_only(wanted: Any, /) -> Callable[[Callable[[Any], Any]], Callable[[Any], Any]]:
    return lambda func: lambda leaf: func(leaf) if _test(wanted)(leaf) else leaf


def tree_map_only(wanted: Any, /, func: Callable[[Any], Any], tree: Any, is_leaf: _IsLeaf = None) -> Any:
    return tree_map(map_only(wanted)(func), tree, is_leaf=is_leaf)


def tree_map_only_(wanted: Any, /, func: Callable[[Any], Any], tree: Any, is_leaf: _IsLeaf = None) -> Any:
    return tree_map_(map_only(wanted)(func), tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: Any, is_leaf: _IsLeaf = None) -> bool:
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: Any, is_leaf: _IsLeaf = None) -> bool:
    return any(map(pred, tree_leaves(tree, is_leaf)))


def tree_all_only(wanted: Any, /, pred: Callable[[Any], bool], tree: Any, is_leaf: _IsLeaf = None) -> bool:
    return all(map(pred, filter(_test(wanted), tree_leaves(tree, is_leaf))))


def tree_any_only(wanted: Any, /, pred: Callable[[Any], bool], tree: Any, is_leaf: _IsLeaf = None) -> bool:
    return any(map(pred, filter(_test(wanted), tree_leaves(tree, is_leaf))))


def tree_leaves_with_path(tree: Any, is_leaf: _IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    if tree_is_leaf(tree, is_leaf):
        return [((), tree)]
    if (flatten := SUPPORTED_NODES[_get_node_type(tree)].flatten_with_keys_fn) is None:
        raise ValueError(f"{type(tree)} was registered with no flatten_with_keys_fn, so its leaves have no paths")
    return [
        ((key, *path), leaf) for key, item in flatten(tree)[0] for path, leaf in tree_leaves_with_path(item, is_leaf)
    ]


def tree_flatten_with_path(tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: _IsLeaf = None) -> Any:
    paths = (path for path, _ in tree_leaves_with_path(tree, is_leaf))
    return tree_map(lambda *leaves: func(next(paths), *leaves), tree, *rests, is_leaf=is_leaf)


def keystr(kp: KeyPath) -> str:
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    for key in kp:
        obj = key.get(obj)
    return obj
