"""What the rest of gradsmith tells a recording: the steps that stay Python, and what could not be replayed."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from gradsmith import _C
from gradsmith._C import recording_witness
from gradsmith._deferral import compiled
from gradsmith._deferral.lines import Line, current_line
from gradsmith.random import default_generator

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Witness:
    def __init__(self) -> None:
        self.lines: list[Line] = []
        """One for each step."""
        self.generators: list[object] = []
        """For each step, the generator that it is given, or None."""
        self._stream = default_generator._state
        self._rewound: tuple[bytearray, bytes] | None = None
        """The state that a checkpoint has put in the stream's place, and what it held before the last step ran."""
        self.refusal: RuntimeError | None = None
        self.before_host_call: Callable[[], None] = lambda: None
        self.after_host_call: Callable[[], None] = lambda: None

    def __call__(self, refused: str | None, generator: object) -> None:
        if refused:
            self.refuse(refused)
        if self._rewound and self._rewound[0] != self._rewound[1]:
            self.refuse("draws random numbers inside a checkpoint")
        state = default_generator._state
        self._rewound = None if state is self._stream else (state, bytes(state))
        self.lines.append(current_line())
        self.generators.append(generator)

    def refuse(self, what: str) -> NoReturn:
        self.refusal = RuntimeError(
            f"capture cannot replay this function, because it {what}, at {current_line().shown()}\n"
            "Move that out of the function, or use compile, which takes any function."
        )
        raise self.refusal

    def annotate(self, error: BaseException, step: int) -> None:
        error.add_note(f"This is a replay of what was captured at {self.lines[step].shown()}")


def stays_python(method: _Method) -> _Method:
    """For the `step` of an optimizer or a scheduler. A replay calls it again, so its rates and counts are live."""

    @functools.wraps(method)
    def step(self: Any, *args: Any, **kwargs: Any) -> Any:
        if witness := recording_witness():
            return _record(witness, functools.partial(method, self, *args, **kwargs))
        result = method(self, *args, **kwargs)
        if compiled.compiles_everything:
            _C.flush("a training step ended")
        return result

    return step  # type: ignore[return-value]


def _record(witness: Witness, call: "functools.partial[Any]") -> Any:
    if not all(isinstance(each, int | float | None) for each in (*call.args[1:], *call.keywords.values())):
        witness.refuse(f"gives {type(call.args[0]).__name__}.step a closure or a tensor")
    witness.before_host_call()
    _C.record_host_call(call)
    result = _C.call_suspended(call, (), {})
    witness.after_host_call()
    return result
