"""The name and the arguments of a step, for `repr`, configs, checkpoints and Gymnasium's specs."""

import functools
import inspect
import json
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from gymnasium import Env
from pettingzoo import AECEnv, ParallelEnv

from .plain_data import OBJECT, as_argument, as_plain_data, objects_in

OWN_CLASS = "own class"
"""The key of a config's entry that tells a user's class from one of ours of the same name."""
WRAPPER_ARGUMENT = "wrapper argument"
"""The key for an argument named `wrapper`, as that key holds the name of the step."""

DescribedT = TypeVar("DescribedT", bound="Described")

_ENVS = AECEnv, ParallelEnv, Env
_SELECTIONS = ("agents", "keys")


@functools.cache
def _signature(kind: type) -> inspect.Signature:
    constructor = kind.__init__  # type: ignore[misc]
    if constructor is object.__init__:
        return inspect.Signature()
    return inspect.Signature(list(inspect.signature(constructor).parameters.values())[1:])


def _arguments(kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call of `kind` as plain data, by name, with the defaults."""
    bound = _signature(kind).bind(*args, **kwargs)
    bound.apply_defaults()
    arguments: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        category = _signature(kind).parameters[name].kind
        if category is inspect.Parameter.VAR_KEYWORD:
            arguments |= value
        elif category is inspect.Parameter.VAR_POSITIONAL:
            arguments |= {name: list(value)} if value else {}
        else:
            arguments[name] = value
    return {name: _plain_argument(kind, name, value) for name, value in arguments.items()}


def _plain_argument(kind: type, name: str, value: Any) -> Any:
    return as_plain_data(value, name, not _is_ours(kind) and name not in _SELECTIONS)


def is_built_in(step: object) -> bool:
    """Whether its class is one of ours, and no user's subclass."""
    return _is_ours(type(step))


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("supersuit_ng.")


class Described:
    """Notes the arguments that it was built with, and shows them as its `repr`."""

    _config_name: str | None = None
    """For a class that is not public: the name of the function that users know it by."""
    _is_part_of_next = False
    _is_wrapped = False
    """It stands for copies that are at work, which would not see a change to it."""
    _given: str | None = None
    """The arguments as JSON, which copies can share; None if they are all defaults."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if args and isinstance(args[0], _ENVS) and _is_ours(cls):
            name = cls.__name__
            raise TypeError(f"{name} takes no env. Write ss.wrap(env, ss.{name}(...))")
        instance = super().__new__(cls)
        if args or kwargs:
            try:
                instance._given = json.dumps(_arguments(cls, args, kwargs))
            except (TypeError, ValueError, RecursionError):  # `__init__` may have a better error.
                instance._given = json.dumps({"arguments": {OBJECT: "unknown"}})
        return instance

    def __setattr__(self, name: str, value: object) -> None:
        kind: type = type(self)
        if self._is_wrapped and name in _signature(kind).parameters:
            raise AttributeError(
                f"the {name} of a {name_of(self)} can't change once it wraps an env. Wrap the env "
                "anew, or use a function or a modifier of your own that reads it"
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        kind: type = type(self)
        defaults = {p.name: p.default for p in _signature(kind).parameters.values()}
        shown = [
            f"{name}={_text(value, name)}"
            for name, value in arguments_of(self).items()
            if name not in defaults or value != _plain_argument(kind, name, defaults[name])
        ]
        return f"{name_of(self)}({', '.join(shown)})"


def _text(data: object, name: str) -> str:
    objects = objects_in(data)
    if objects and isinstance(data, dict) and set(data) == {OBJECT}:
        return objects[0]
    if objects and isinstance(data, dict):
        return f"{{{', '.join(f'{key!r}: {_text(part, key)}' for key, part in data.items())}}}"
    return repr(data if objects else as_argument(data, name))


def name_of(step: object) -> str:
    """The name by which configs and checkpoints know a step."""
    return vars(type(step)).get("_config_name") or type(step).__name__


def as_part_of_next(step: DescribedT) -> DescribedT:
    """Mark a step that the next one of the stack has added, so that a config leaves it out."""
    step._is_part_of_next = True
    return step


def set_wrapped(step: Described, is_wrapped: bool) -> None:
    """Have one of our steps refuse new arguments, or take them again."""
    step._is_wrapped = is_wrapped and is_built_in(step)


def config_entry(step: Described) -> dict[str, Any]:
    """A step as a config has it."""
    mark = {} if is_built_in(step) else {OWN_CLASS: True}
    return {"wrapper": name_of(step), **mark, **as_entry_keys(arguments_of(step))}


def as_entry_keys(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments under the keys that they have in a config's entry."""
    return {WRAPPER_ARGUMENT if name == "wrapper" else name: own for name, own in arguments.items()}


def entry_arguments(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments in a config's entry, under their own names."""
    others = "wrapper", "library" if is_foreign(entry) else OWN_CLASS
    return {
        "wrapper" if key == WRAPPER_ARGUMENT else key: own
        for key, own in entry.items()
        if key not in others
    }


def is_foreign(entry: Mapping[str, Any]) -> bool:
    """Whether an entry is for another library's wrapper. A user's may have such an argument."""
    return "library" in entry and OWN_CLASS not in entry


def is_entry_of(entry: Mapping[str, Any], *names: str) -> bool:
    """Whether a config's entry is for one of our steps of these names, and no namesake."""
    return entry["wrapper"] in names and OWN_CLASS not in entry and "library" not in entry


def is_part_of_next(step: Described) -> bool:
    """Whether it has that mark."""
    return step._is_part_of_next


def arguments_of(step: Described) -> dict[str, Any]:
    """The arguments that a step was built with, as plain data, defaults included."""
    arguments = _arguments(type(step), (), {}) if step._given is None else json.loads(step._given)
    for name, given in arguments.items():
        present = getattr(step, name, None)
        was_an_iterator = name in _SELECTIONS and objects_in(given) and present is not None
        are_numbers = isinstance(given, (int, float)) and isinstance(present, (int, float))
        if was_an_iterator or (is_built_in(step) and are_numbers and present != given):
            arguments[name] = as_plain_data(present)  # A number may have been assigned since.
    return arguments
