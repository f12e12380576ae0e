"""Parses an entry's `name`, which is a signature in PyTorch's schema language."""

import keyword
import re
import unicodedata

from .. import limits
from ..errors import CompileError, suggest
from ..ir.signature import DTYPES, Constant, Parameter, Result, Signature, Type
from .reader import Text

_TOKEN = re.compile(r"""->|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|-inf\b|\w+|"[^"\\]*"|'[^'\\]*'|\S""")
_TYPES = {kind.value: kind for kind in Type if kind is not Type.NONE} | {"SymInt": Type.INT, "SymInt[]": Type.INTS}
_EXAMPLE = "a signature looks like 'snake(Tensor x, float eps=1e-9) -> Tensor'"


def parse_signature(text: Text) -> Signature:
    return _Parser(text).signature()


def is_name(word: str) -> bool:
    return word.isidentifier() and word == unicodedata.normalize("NFKC", word) and len(word) <= limits.NAME_CHARACTERS


class _Parser:
    def __init__(self, text: Text) -> None:
        if len(text.value) > limits.FORMULA_CHARACTERS:
            raise text.error(f"the signature is longer than the limit of {limits.FORMULA_CHARACTERS:,} characters")
        self._text = text
        self._tokens = list(_TOKEN.finditer(text.value))
        self._at = 0

    def signature(self) -> Signature:
        name = self._name("the op's name")
        if keyword.iskeyword(name) or name.startswith("__"):
            raise self._error(f"'{name}' cannot be an op's name, because Python reserves it", -1)
        overload = self._name("the overload's name") if self._take(".") else ""
        self._expect("(")
        parameters = self._parameters()
        self._expect("->")
        results = [self._result()] if not self._take("(") else self._results()
        if self._peek():
            raise self._error(f"unexpected '{self._peek()}' after the signature; several results go in parentheses")
        return Signature(name, overload, tuple(parameters), tuple(results), " ".join(self._text.value.split()))

    def _parameters(self) -> list[Parameter]:
        parameters: list[Parameter] = []
        keyword_only = False
        while not self._take(")"):
            if not keyword_only and self._take("*"):
                keyword_only = True
            else:
                parameters.append(self._parameter(parameters, keyword_only))
            if self._peek() != ")":
                self._expect(",", "',' or ')'")
        return parameters

    def _parameter(self, earlier: list[Parameter], keyword_only: bool) -> Parameter:
        if len(earlier) == limits.PARAMETERS:
            raise self._error(f"an op can have at most {limits.PARAMETERS} arguments, which is the limit")
        kind, alias = self._type()
        optional = self._take("?")
        name = self._name("the argument's name")
        if any(parameter.name == name for parameter in earlier):
            raise self._error(f"the argument '{name}' is repeated; rename one of them", -1)
        if self._take("="):
            return Parameter(name, kind, optional, keyword_only, True, self._default(kind, optional), alias)
        if not keyword_only and any(parameter.has_default for parameter in earlier):
            raise self._error(f"'{name}' needs a default, because it follows an argument that has one", -1)
        return Parameter(name, kind, optional, keyword_only, alias=alias)

    def _type(self) -> tuple[Type, str]:
        word, start = self._peek(), self._at
        if word not in _TYPES:
            found = f"unknown type '{word}'" if word.isidentifier() else f"expected a type, not '{word}'"
            raise self._error(found + suggest(word, _TYPES, "each argument is a type and a name, as in 'Tensor x'"))
        self._at += 1
        alias = ""
        if word == "Tensor" and self._take("("):
            alias = self._name("an alias name") + ("!" if self._take("!") else "")
            self._expect(")")
        if self._take("["):
            self._expect("]")
            word += "[]"
        if word not in _TYPES:
            raise self._error(f"unknown type '{word}'; the lists are 'Tensor[]' and 'int[]'", start - self._at)
        return _TYPES[word], alias

    def _default(self, kind: Type, optional: bool) -> Constant:
        word = self._peek()
        self._at += 1
        if word == "None" and optional:
            return None
        if word in ("True", "False", "true", "false") and kind in (Type.BOOL, Type.SCALAR):
            return word.lower() == "true"
        if re.fullmatch(r"[-+]?[0-9]{1,18}", word) and kind in (Type.INT, Type.SCALAR, Type.INTS):
            return (int(word),) if kind is Type.INTS else int(word)
        if re.fullmatch(r"[-+]?\.?[0-9].*|-?inf", word) and kind in (Type.FLOAT, Type.SCALAR):
            return float(word)
        if len(word) > 1 and word[0] in "'\"" and kind is Type.STR:
            return word[1:-1]
        if word in DTYPES and kind is Type.DTYPE:
            return word
        if word == "[" and kind is Type.INTS:
            items = []
            while not self._take("]"):
                item = self._default(Type.INT, False)
                assert isinstance(item, int)
                items.append(item)
                self._take(",")
            return tuple(items)
        hint = f"; write '{kind.value}?' to allow None" if word == "None" else ""
        raise self._error(f"'{word}' cannot be the default of a {kind.value}{hint}", -1)

    def _result(self) -> Result:
        kind, alias = self._type()
        return Result(kind, self._name("the result's name") if self._peek().isidentifier() else "", alias)

    def _results(self) -> list[Result]:
        results = [self._result()]
        while self._take(","):
            if len(results) == limits.RESULTS:
                raise self._error(f"an op can have at most {limits.RESULTS} results, which is the limit")
            results.append(self._result())
        names = [result.name for result in results if result.name]
        usable = {name for name in names if not keyword.iskeyword(name) and not name.startswith("_")}
        if names and len(usable) != len(results):
            raise self._error("name every result or none, each differently and with no leading underscore")
        self._expect(")", "',' or ')'")
        return results

    def _name(self, what: str) -> str:
        word = self._peek()
        if not is_name(word):
            raise self._error(f"expected {what}, of at most {limits.NAME_CHARACTERS} characters; {_EXAMPLE}")
        self._at += 1
        return word

    def _peek(self) -> str:
        return self._tokens[self._at][0] if self._at < len(self._tokens) else ""

    def _take(self, token: str) -> bool:
        taken = self._peek() == token
        self._at += taken
        return taken

    def _expect(self, token: str, described: str = "") -> None:
        if not self._take(token):
            found = f"'{self._peek()}'" if self._peek() else "the end"
            raise self._error(f"expected {described or repr(token)} in the signature, but found {found}; {_EXAMPLE}")

    def _error(self, message: str, shift: int = 0) -> CompileError:
        if not self._tokens:
            return self._text.error(message)
        token = self._tokens[min(self._at + shift, len(self._tokens) - 1)]
        return CompileError(message, self._text.locate(token.start(), len(token[0])))
