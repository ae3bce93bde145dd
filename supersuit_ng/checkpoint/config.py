"""`to_config` and `from_config`: a stack as plain data, and back."""

import difflib
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from .._util.descriptions import Described
from .._util.names import short_list
from .._util.plain_data import OBJECT, as_argument, objects_in
from ..wrappers.wrap import Wrappable
from . import file
from .matching import upgraded
from .stack import Config
from .target import opened

_SUPERSUIT_NAME = re.compile(r"_v\d$")
_NO_STEPS = re.compile("Modifier$|vec_env|vectorize")
_TAKE_AN_ENV = re.compile("_lambda_|^(atari_preprocessing|multi_agent|single_agent|streamline)$")
"""Our functions that need a real env, and so stay `env -> env` steps."""


def to_config(source: object) -> Config:
    """A stack of wrappers as plain data, innermost first, with every argument.

    An argument that is no plain data, such as a function, is `{"object": its name}`. Another
    library's wrapper has a key "library". The wrappers that come with a PettingZoo or Gymnasium
    env are left out. SuperSuit's functions appear as the classes that they apply.

    Args:
        source: An env, a vector env, an adapter, or a checkpoint's path or `state_dict`. Of a
            vector env it is the first env's stack, and then what is on the vector env itself.

    Raises:
        ValueError: The checkpoint is of format 1, which holds no arguments.

    >>> ss.to_config(ss.wrap(gymnasium.make("CartPole-v1"), ss.ScaleReward(0.1), ss.TimeLimit(9)))
    [{'wrapper': 'ScaleReward', 'scale': 0.1, 'agents': None}, {'wrapper': 'TimeLimit', ...}]
    """
    if isinstance(source, (str, PathLike, dict)):
        return checkpoint_with_config(source)["config"]
    with opened(source) as target:
        return target.outline().config


def checkpoint_with_config(source: str | PathLike[str] | dict[str, Any]) -> dict[str, Any]:
    """The state in a file, or the one given; a `ValueError` unless it has a config."""
    state = upgraded(source if isinstance(source, dict) else file.read(Path(source)))
    if state["config"] is None:
        raise ValueError(
            f"this checkpoint of {state['stack']} has format 1, which holds no arguments. Load it "
            "into those wrappers, and save it again"
        )
    return state


def from_config(config: Iterable[Mapping[str, Any]], classes: Iterable[Any] = ()) -> list[Any]:
    """The steps for `wrap` that a config describes. It imports nothing.

    Args:
        config: A mapping for each step, innermost first, as `to_config`, YAML or OmegaConf give
            them. Its "wrapper" is the name of one of our wrappers, of one of SuperSuit's, or of
            one of `classes`. Its other keys are arguments; defaults may be left out.
        classes: Your own modifiers and wrappers, and the named functions that steps take.

    Raises:
        ValueError: An entry has a wrong name or argument, or needs what `classes` lacks.

    >>> ss.from_config([{"wrapper": "FrameStack", "size": 3}, {"wrapper": "flatten_v0"}])
    [FrameStack(size=3), Flatten()]
    """
    if isinstance(config, (str, bytes, Mapping)) or not isinstance(config, Iterable):
        raise TypeError(
            "a config is a list with a mapping for each step, such as "
            f"[{{'wrapper': 'FrameStack', 'size': 3}}], not {config!r}"
        )
    own = by_name(classes)
    return [step for place, entry in enumerate(config) for step in built(place, entry, own)]


def by_name(classes: Any) -> dict[str, Any]:
    """The items of a `classes` argument, by their names."""
    named: dict[str, Any] = {}
    for own in [classes] if callable(classes) else classes:
        if not callable(own) or not getattr(own, "__name__", "").isidentifier():
            raise TypeError(f"classes takes classes and named functions, not {own!r}")
        if named.setdefault(own.__name__, own) is not own:
            raise ValueError(f"classes has two that are named {own.__name__}")
    return named


def _our_steps() -> dict[str, Any]:
    package = sys.modules[__name__.partition(".")[0]]  # It imports us, so we can't import it.
    public = {name: getattr(package, name) for name in package.__all__}
    return {
        name: found
        for name, found in public.items()
        if not _NO_STEPS.search(name)
        if _is_step_class(found) or _SUPERSUIT_NAME.search(name) or _TAKE_AN_ENV.search(name)
    }


def _is_step_class(found: object) -> bool:
    return isinstance(found, type) and issubclass(found, Described)


def builder_of(entry: Mapping[str, Any], classes: Mapping[str, Any]) -> Callable[..., Any]:
    """The class or function that an entry names."""
    name = entry["wrapper"]
    if name in classes:
        return classes[name]
    if "library" in entry:
        raise ValueError(f"it is a wrapper from {entry['library']}. Pass it in classes=[...]")
    ours = _our_steps()
    if name not in ours:
        raise ValueError(
            f"there is no such wrapper.{_nearest(name, [*classes, *ours])} Pass any of your own "
            "in classes=[...]"
        )
    return ours[name]


def entry_error(place: int, entry: Mapping[str, Any], problem: object) -> ValueError:
    """An error that names the entry."""
    return ValueError(f"entry {place} of the config, {entry['wrapper']}: {problem}")


def built(place: int, entry: Any, classes: Mapping[str, Any]) -> list[Any]:
    """The steps for one entry of a config."""
    if not isinstance(entry, Mapping) or not isinstance(entry.get("wrapper"), str):
        raise ValueError(
            f"entry {place} of the config must be a mapping with a name under the key 'wrapper', "
            f"not {entry!r}"
        )
    try:
        builder = builder_of(entry, classes)
        arguments = {
            name: _with_functions(as_argument(data, name), classes)
            for name, data in entry.items()
            if name not in ("wrapper", "library")
        }
        if _is_step_class(builder):
            return [_call(builder, arguments)]
        _check_arguments(builder, arguments)
        if entry["wrapper"] in classes or _TAKE_AN_ENV.search(entry["wrapper"]):
            return [partial(builder, **arguments)]
        return builder(_StepsOnly(), **arguments)
    except (TypeError, ValueError, LookupError) as error:
        raise entry_error(place, entry, error) from error


class _StepsOnly(Wrappable):
    """Given to one of SuperSuit's functions in place of an env, it gets the steps back."""

    def _wrapped_in(self, steps: list[Any]) -> list[Any]:
        return steps


def _with_functions(argument: Any, classes: Mapping[str, Any]) -> Any:
    """An argument with the functions that it names."""
    if not objects_in(argument):
        return argument
    if isinstance(argument, list):
        return [_with_functions(part, classes) for part in argument]
    if set(argument) != {OBJECT}:
        return {key: _with_functions(part, classes) for key, part in argument.items()}
    found = classes.get(argument[OBJECT])
    if found is None or isinstance(found, type):  # A class's name stands for an instance of it.
        raise ValueError(
            f"it takes {argument[OBJECT]}, which is no plain data. Pass a named function in "
            "classes=[...], or build this step in code"
        )
    return found


def _call(kind: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    _check_arguments(kind.__init__, arguments)
    parameters = list(inspect.signature(kind.__init__).parameters.values())[1:]
    positional = []
    if any(p.kind is p.VAR_POSITIONAL and p.name in arguments for p in parameters):
        for parameter in parameters:
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += arguments.pop(parameter.name)
                break
            positional.append(arguments.pop(parameter.name, parameter.default))
    return kind(*positional, **arguments)


def _check_arguments(function: Callable[..., Any], given: Iterable[str]) -> None:
    """The function's first parameter is `self` or the env."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    if function is object.__init__:
        parameters = []
    names = [parameter.name for parameter in parameters]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    for name in given:
        if name not in names and not takes_any:
            raise ValueError(
                f"it has no argument {name!r}.{_nearest(name, names)} It takes {short_list(names)}"
            )
    for parameter in parameters:
        is_variable = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if parameter.default is parameter.empty and not is_variable and parameter.name not in given:
            raise ValueError(f"it needs the argument {parameter.name!r}")


def _nearest(name: object, known: Iterable[str]) -> str:
    by_lower_case = {own.lower(): own for own in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
