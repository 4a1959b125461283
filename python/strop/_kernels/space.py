"""A script's parameters and restrictions, as one of the library's spaces."""

import inspect
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import _core
from .._search import Config


def _token(value: Any) -> int | float | str:
    """What stands for a value in the database, whose configs are text with commas."""
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    text = re.sub(r"[,\\\n]", ";", str(value))
    return f"'{text}'" if re.fullmatch(r"[-+]?(inf|nan|[\d.]+(e[-+]?\d+)?)", text, re.IGNORECASE) else text


class Space:
    def __init__(self, parameters: Mapping[str, Iterable[Any]], restrictions: Any = None) -> None:
        self.parameters = {
            name: [each.item() if hasattr(each, "item") else each for each in values]
            for name, values in parameters.items()
        }
        self._values = {name: {_token(each): each for each in values} for name, values in self.parameters.items()}
        given = [restrictions] if callable(restrictions) or isinstance(restrictions, str) else restrictions or ()
        self._restrictions = list(given)
        self.core = _core.space(
            [(name, list(tokens)) for name, tokens in self._values.items()],
            [each if isinstance(each, str) else self._on_tokens(each) for each in self._restrictions],
        )

    def restricted(self, more: str) -> "Space":
        return Space(self.parameters, [more, *self._restrictions])

    def __len__(self) -> int:
        return self.core.size

    def __getitem__(self, point: int) -> Config:
        return self.config_of(self.core.at(point))

    def config_of(self, tokens: Mapping[str, Any]) -> Config:
        return {name: values[tokens[name]] for name, values in self._values.items()}

    def _on_tokens(self, allows: Callable[..., Any]) -> Callable[[Config], Any]:
        """A function takes the config, or some of its parameters by their names."""
        if not callable(allows):
            raise TypeError(f"a restriction is {allows!r}, but must be a string or a function")
        names = inspect.signature(allows).parameters
        if any(each.kind == each.VAR_KEYWORD for each in names.values()):
            return lambda tokens: allows(**self.config_of(tokens))
        if names.keys() <= self._values.keys():
            return lambda tokens: allows(**{name: self._values[name][tokens[name]] for name in names})
        return lambda tokens: allows(self.config_of(tokens))
