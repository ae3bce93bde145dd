"""What wrappers have learned, for a plain env and a vector env alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from ..vector.base import VectorBase, statistics_of, vector_layers
from ..vector.sync import StatisticsSync
from ..wrappers import wrapper_state
from ..wrappers.foreign_normalisers import normalisers_among, normalisers_in, warn_of
from ..wrappers.layers import Env
from . import file


class _OneEnv:
    """`StatisticsSync`'s methods, for an env that is not vectorised."""

    def __init__(self, env: Env) -> None:
        self._env = env

    def read_state(self) -> dict[str, Any]:
        return wrapper_state.read_state(self._env)

    def write_state(self, state: Any, strict: bool) -> None:
        wrapper_state.check_state(self._env, state, strict)
        wrapper_state.write_state(self._env, state)

    def set_frozen(self, frozen: bool) -> None:
        wrapper_state.set_frozen(self._env, frozen)


class _Vector:
    """The same, for the wrappers in a vector env's envs and those on itself."""

    def __init__(self, inside: StatisticsSync, outside: Any) -> None:
        self._inside = inside
        self._outside = outside

    def read_state(self) -> dict[str, Any]:
        inner = self._inside.read_state()
        outer = wrapper_state.read_state(self._outside)
        return {key: inner[key] + outer[key] for key in inner}

    def write_state(self, state: Any, strict: bool) -> None:
        if not self._outside:
            self._inside.write_state(state, strict)
            return
        own = wrapper_state.read_state(self._outside)
        cuts = {key: max(len(state[key]) - len(own[key]), 0) for key in own}
        outer = {key: state[key][cut:] for key, cut in cuts.items()}
        wrapper_state.check_state(self._outside, outer, strict)
        self._inside.write_state({key: state[key][:cut] for key, cut in cuts.items()}, strict)
        wrapper_state.write_state(self._outside, outer)

    def set_frozen(self, frozen: bool) -> None:
        self._inside.set_frozen(frozen)
        wrapper_state.set_frozen(self._outside, frozen)


@contextmanager
def _state_owner(target: object) -> Iterator[_Vector | _OneEnv]:
    if isinstance(target, Env):
        warn_of(normalisers_in(target))
        yield _OneEnv(target)
        return
    *outer, venv = vector_layers(target)
    if not isinstance(venv, VectorBase):
        raise TypeError(f"expected an env or one of supersuit_ng's vector envs, not {target!r}")
    warn_of(normalisers_among(outer) + venv.apply(normalisers_in, [0])[0])
    with statistics_of(venv) as (inside, outside):
        yield _Vector(inside, outside)


def freeze(env_or_venv: object) -> None:
    """Stop the running statistics from learning, for evaluation. A vector env is synced first.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation())
    >>> _ = env.reset(seed=0), env.step(0), ss.freeze(env)
    >>> bool((env.reset(seed=1)[0] == env.reset(seed=1)[0]).all())
    True
    """
    with _state_owner(env_or_venv) as owner:
        owner.set_frozen(True)


def unfreeze(env_or_venv: object) -> None:
    """Let the running statistics learn again. It does nothing to those that are not frozen.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation())
    >>> _ = ss.freeze(env), ss.unfreeze(env)
    >>> env.reset(seed=0)[0].tolist()  # The first sample is its own mean.
    [0.0, 0.0, 0.0, 0.0]
    """
    with _state_owner(env_or_venv) as owner:
        owner.set_frozen(False)


def state_dict(env_or_venv: object) -> dict[str, Any]:
    """A copy of all that the wrappers have learned: neither episodes nor random streams.

    A vector env, which may be inside adapters and their wrappers, is synced first. Of a
    modifier of your own, which has no rule for merging, the first env's state is taken.

    >>> ss.state_dict(ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeReward()))["stack"]
    ['NormalizeReward']
    """
    with _state_owner(env_or_venv) as owner:
        return owner.read_state()


def load_state_dict(env_or_venv: object, state: dict[str, Any], strict: bool = True) -> None:
    """Replace what the wrappers have learned, before or after the first reset.

    A state from another wrapper stack, or for other agents or shapes, is a `ValueError` and
    changes nothing. With `strict=False`, wrappers that learn nothing may differ.

    >>> make = lambda: ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation())
    >>> with ss.vectorize(make, 4) as venv:
    ...     ss.load_state_dict(venv, ss.state_dict(ss.flatten_v0(make())))
    Traceback (most recent call last):
    ValueError: the state is from another wrapper stack: ...
    """
    with _state_owner(env_or_venv) as owner:
        owner.write_state(state, strict)


def save_state(env_or_venv: object, path: str | PathLike[str]) -> None:
    """Write `state_dict` to exactly `path`, atomically, as an .npz without pickle.

    >>> ss.save_state(ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeReward()), "state.npz")
    >>> "manifest" in np.load("state.npz")
    True
    """
    with _state_owner(env_or_venv) as owner:
        file.write(Path(path), owner.read_state())


def load_state(env_or_venv: object, path: str | PathLike[str], strict: bool = True) -> None:
    """`load_state_dict` from a file that `save_state` wrote, in this or an earlier release.

    A truncated, foreign, newer or oversized (1 GiB) file is a `ValueError`, and changes nothing.

    >>> old, new = (ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation()) for _ in "ab")
    >>> _ = old.reset(seed=0), ss.save_state(old, "state.npz"), ss.load_state(new, "state.npz")
    >>> bool((new.reset(seed=1)[0] == old.reset(seed=1)[0]).all())
    True
    """
    with _state_owner(env_or_venv) as owner:
        owner.write_state(file.read(Path(path)), strict)
