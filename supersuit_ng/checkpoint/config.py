"""`to_config` and `from_config`: a stack as plain data, and back."""

import difflib
import inspect
import re
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from .._util.descriptions import OWN_CLASS, Described, entry_arguments, is_foreign
from .._util.names import short_list
from .._util.plain_data import Unfolder, as_argument
from ..wrappers.wrap import Wrappable
from . import file
from .matching import upgraded
from .stack import Config
from .target import opened

_NO = ("false", "no", "off", "0")
_SUPERSUIT_NAME = re.compile(r"_v\d$")
_NO_STEPS = re.compile("Modifier$|vec_env|vectorize")
_TAKE_AN_ENV = re.compile("_lambda_|^(atari_preprocessing|multi_agent|single_agent|streamline)$")
"""Our functions that need a real env, and so stay `env -> env` steps."""


def to_config(source: object) -> Config:
    """A stack of wrappers as plain data, innermost first, with every argument.

    An argument that is no plain data, such as a function, is `{"object": its name}`. Another
    library's wrapper has a key "library", and a modifier of your own a key "own class". The
    wrappers that come with a PettingZoo or Gymnasium env are left out. SuperSuit's functions appear
    as the classes that they apply.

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
        ValueError: An entry has a wrong name or argument, or needs what `classes` lacks. Or the
            config has more than 500,000 values, or is nested more than 100 levels deep.

    >>> ss.from_config([{"wrapper": "FrameStack", "size": 3}, {"wrapper": "flatten_v0"}])
    [FrameStack(size=3), Flatten()]
    """
    if isinstance(config, (str, bytes, Mapping)) or not isinstance(config, Iterable):
        raise TypeError(
            "a config is a list with a mapping for each step, such as "
            f"[{{'wrapper': 'FrameStack', 'size': 3}}], not {config!r}"
        )
    entries = unfolded(config)
    own = Classes(classes, entries)
    return [step for place, entry in enumerate(entries) for step in built(place, entry, own)]


def unfolded(config: Iterable[Any]) -> Config:
    """A config as dicts and lists, with an entry for each step."""
    unfold = Unfolder()
    entries = []
    for place, given in enumerate(config):
        try:
            entry = unfold(given)
        except ValueError as error:
            raise ValueError(f"entry {place} of the config: {error}") from None
        if not isinstance(entry, dict) or not isinstance(entry.get("wrapper"), str):
            raise ValueError(
                f"entry {place} of the config must be a mapping with a name under the key "
                f"'wrapper', not {reprlib.repr(entry)}"
            )
        entries.append(entry)
    return entries


class Classes:
    """Finds what a config names: among a `classes` argument, or among our steps."""

    def __init__(self, classes: Any, config: Config) -> None:
        self._named: dict[str, Any] = {}
        for own in [classes] if callable(classes) else classes:
            if not callable(own) or not getattr(own, "__name__", "").isidentifier():
                raise TypeError(f"classes takes classes and named functions, not {own!r}")
            if self._named.setdefault(own.__name__, own) is not own:
                raise ValueError(f"classes has two that are named {own.__name__}")
        self._ours = _our_steps()
        # Where the user's classes have their mark, an entry that lacks it is ours.
        has_marks = any(OWN_CLASS in entry for entry in config)
        self._unmarked = self._named | self._ours if has_marks else self._ours | self._named

    def builder_of(self, entry: Mapping[str, Any]) -> Callable[..., Any]:
        """The class or function that an entry names."""
        name = entry["wrapper"]
        known = self._named if OWN_CLASS in entry or "library" in entry else self._unmarked
        if name in known:
            return known[name]
        if is_foreign(entry):
            raise ValueError(f"it is a wrapper from {entry['library']}. Pass it in classes=[...]")
        if OWN_CLASS in entry:
            raise ValueError("it is a class of your own. Pass it in classes=[...]")
        raise ValueError(
            f"there is no such wrapper.{_nearest(name, known)} Pass any of your own in "
            "classes=[...]"
        )

    def is_ours(self, builder: object) -> bool:
        """Whether a class or a function is one of this package's."""
        return builder in self._ours.values()

    def function_named(self, name: str) -> Any:
        """What stands for an argument that is no plain data."""
        found = self._named.get(name)
        if found is None or isinstance(found, type):  # A class's name stands for an instance of it.
            raise ValueError(
                f"it takes {name}, which is no plain data. Pass a named function in "
                "classes=[...], or build this step in code"
            )
        return found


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


def entry_error(place: int, entry: Mapping[str, Any], problem: object) -> ValueError:
    """An error that names the entry."""
    return ValueError(f"entry {place} of the config, {entry['wrapper']}: {problem}")


def built(place: int, entry: Mapping[str, Any], classes: Classes) -> list[Any]:
    """The steps for one entry of an `unfolded` config."""
    try:
        builder = classes.builder_of(entry)
        is_ours = classes.is_ours(builder)
        arguments = {
            name: as_argument(
                data, name if is_ours or name == "agents" else "", classes.function_named
            )
            for name, data in entry_arguments(entry).items()
        }
        if _is_step_class(builder):
            return [_call(builder, arguments)]
        _check_arguments(builder, arguments)
        if not is_ours or _TAKE_AN_ENV.search(entry["wrapper"]):
            return [partial(builder, **arguments)]
        return builder(_StepsOnly(), **arguments)
    except (TypeError, ValueError, LookupError) as error:
        raise entry_error(place, entry, error) from error


class _StepsOnly(Wrappable):
    """Given to one of SuperSuit's functions in place of an env, it gets the steps back."""

    def _wrapped_in(self, steps: list[Any]) -> list[Any]:
        return steps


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


def _check_arguments(function: Callable[..., Any], given: Mapping[str, Any]) -> None:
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
        text = given.get(parameter.name)
        if isinstance(parameter.default, bool) and isinstance(text, str) and text.lower() in _NO:
            raise ValueError(f"its {parameter.name} must be True or False, not the text {text!r}")


def _nearest(name: object, known: Iterable[str]) -> str:
    by_lower_case = {own.lower(): own for own in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
