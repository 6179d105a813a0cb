"""Options are frozen dataclasses. Checks, ROS parameters, CLI flags and the reference derive from them."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from robokit_ros.errors import OptionError, unknown_name

T = TypeVar("T", bound="Options")


@dataclass(frozen=True)
class Spec:
    """What an option accepts. `kind` is bool, int, float, str, tuple for several floats, or list for names."""

    kind: type
    description: str
    minimum: float = -math.inf
    maximum: float = math.inf
    exclusive: bool = False
    choices: tuple[str, ...] = ()
    automatic: bool = False  # None is allowed, and leaves the choice to the solver

    @property
    def allowed(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        if self.kind in (bool, str, list):
            return {bool: "true or false", str: "text", list: "a list of names"}[self.kind]
        left, right = "()" if self.exclusive else "[]"
        span = f"{left}{self.minimum:g}, {self.maximum:g}{')' if self.maximum == math.inf else right}"
        return {int: "an integer", float: "a number", tuple: "a list of numbers"}[self.kind] + f" in {span}"

    def checked(self, name: str, value: Any) -> Any:
        if value is None and self.automatic:
            return None
        if not self._accepts(value):
            raise OptionError(f"option {name} = {value!r} must be {self.allowed}")
        if self.kind is list:
            return tuple(value)
        return tuple(map(float, value)) if self.kind is tuple else self.kind(value)

    def parsed(self, name: str, text: str) -> Any:
        """The value that `text` spells, as typed in a command or a request."""
        try:
            if self.kind is bool:
                value: Any = {"true": True, "false": False}[text.lower()]
            elif self.automatic and text == "auto":
                value = None
            elif self.kind is tuple:
                value = tuple(float(item) for item in text.strip("[]() ").replace(",", " ").split())
            else:
                value = self.kind(text)
        except (KeyError, ValueError):
            value = text
        return self.checked(name, value)

    def _accepts(self, value: Any) -> bool:
        if self.kind in (bool, str):
            return isinstance(value, self.kind) and (not self.choices or value in self.choices)
        if self.kind is list:
            return isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)
        if self.kind is tuple:
            return hasattr(value, "__len__") and 0 < len(value) <= 64 and all(map(self._in_range, value))
        return self._in_range(value) and (self.kind is float or isinstance(value, numbers.Integral))

    def _in_range(self, value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or not -1e308 < cast(float, value) < 1e308:
            return False
        if self.exclusive:
            return self.minimum < float(value) < self.maximum
        return self.minimum <= float(value) <= self.maximum


def option(default: Any, description: str, kind: type | None = None, **limits: Any) -> Any:
    spec = Spec(kind or type(default), description, automatic=default is None, **limits)
    return dataclasses.field(default=default, metadata={"spec": spec})


def as_text(value: Any) -> str:
    """The spelling of a value that `Spec.parsed` reads back."""
    if isinstance(value, bool):
        return str(value).lower()
    return "auto" if value is None else ",".join(map(repr, value)) if isinstance(value, tuple) else str(value)


@dataclass(frozen=True)
class Options:
    """A subclass may give an inherited option a new default by plain assignment."""

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.checked(name, getattr(self, name)))

    @classmethod
    @functools.cache
    def specs(cls) -> dict[str, Spec]:
        owners = [owner for owner in reversed(cls.__mro__) if dataclasses.is_dataclass(owner)]
        return {f.name: f.metadata["spec"] for owner in owners for f in dataclasses.fields(owner) if f.metadata}

    @classmethod
    def spec(cls, name: str) -> Spec:
        if name not in cls.specs():
            raise OptionError(unknown_name("option", name, cls.specs()))
        return cls.specs()[name]

    @classmethod
    def parse(cls, texts: Mapping[str, str]) -> dict[str, Any]:
        return {name: cls.spec(name).parsed(name, text) for name, text in texts.items()}

    def updated(self: T, changes: Mapping[str, Any]) -> T:
        for name in changes:
            self.spec(name)
        return dataclasses.replace(self, **changes) if changes else self
