"""Saving, loading and freezing, for a plain env and a vector env alike."""

from collections.abc import Hashable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from .._util.arguments import flag
from . import file
from .target import opened


def freeze(env_or_venv: object) -> None:
    """Stop the running statistics from learning, for evaluation.

    Gymnasium's and Stable-Baselines3's normalisers are frozen too, and any wrapper that has a
    `state_dict` and an attribute `frozen`.

    Args:
        env_or_venv: An env, or a vector env, which is synced first. It may be inside adapters, or
            be Stable-Baselines3's `DummyVecEnv` or Gymnasium's `SyncVectorEnv`.

    Raises:
        ValueError: A wrapper keeps running statistics, and has no switch to stop them.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation())
    >>> _ = env.reset(seed=0), env.step(0), ss.freeze(env)
    >>> bool((env.reset(seed=1)[0] == env.reset(seed=1)[0]).all())
    True
    """
    with opened(env_or_venv) as target:
        target.set_frozen(True)


def unfreeze(env_or_venv: object) -> None:
    """Let the running statistics learn again. It does nothing to those that are not frozen.

    Args:
        env_or_venv: As for `freeze`.

    >>> env = ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation())
    >>> _ = ss.freeze(env), ss.unfreeze(env)
    >>> env.reset(seed=0)[0].tolist()  # The first sample is its own mean.
    [0.0, 0.0, 0.0, 0.0]
    """
    with opened(env_or_venv) as target:
        target.set_frozen(False)
        target.call_before_resets(None)


def state_dict(env_or_venv: object) -> dict[str, Any]:
    """A copy of the wrappers' config and of all that they have learned. Nothing changes.

    It holds neither episodes nor random streams; a pickle does. Of a vector env it holds the
    statistics of all envs together, each env's own state where they differ, and the count of
    episodes by which a curriculum goes.

    Args:
        env_or_venv: As for `freeze`.

    >>> ss.state_dict(ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeReward()))["stack"]
    ['NormalizeReward']
    """
    with opened(env_or_venv) as target:
        return target.read()


def load_state_dict(
    env_or_venv: object,
    state: dict[str, Any],
    strict: bool = True,
    *,
    agents: Iterable[Hashable] | None = None,
) -> None:
    """Replace what the wrappers have learned, before or after the first reset.

    A vector env with as many envs as the saved one gives each env its own state. Otherwise every
    env gets the first env's, with the statistics of all.

    Args:
        env_or_venv: As for `freeze`.
        state: What `state_dict` gave, in this or an earlier release.
        strict: If false, arguments and wrappers that learn nothing may differ, and
            `NormalizeReward` may be left out.
        agents: Load only what was learned for these agents, or types of agents.

    Raises:
        ValueError: The state is from other wrappers, agents or shapes. Nothing has changed.

    >>> make = lambda: ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation())
    >>> with ss.vectorize(make, 4) as venv:
    ...     ss.load_state_dict(venv, ss.state_dict(ss.flatten_v0(make())))
    Traceback (most recent call last):
    ValueError: the state is from another wrapper stack: ...
    """
    with opened(env_or_venv) as target:
        target.write(state, flag("strict", strict), agents)
        target.call_before_resets(None)


def save_state(env_or_venv: object, path: str | PathLike[str]) -> None:
    """Write `state_dict` to a file, atomically, as an .npz without pickle.

    Args:
        env_or_venv: As for `state_dict`.
        path: The file, to which no suffix is added. One that exists keeps its permissions.

    >>> ss.save_state(ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeReward()), "state.npz")
    >>> "manifest" in np.load("state.npz")
    True
    """
    file.write(Path(path), state_dict(env_or_venv))


def load_state(
    env_or_venv: object,
    path: str | PathLike[str],
    strict: bool = True,
    *,
    agents: Iterable[Hashable] | None = None,
) -> None:
    """`load_state_dict` from a file. It imports and runs nothing that the file names.

    Args:
        env_or_venv: As for `load_state_dict`, like `strict` and `agents`.
        path: A file that `save_state` wrote, in this or an earlier release.
        strict: Whether the wrappers and their arguments must be the same.
        agents: Load only what was learned for these.

    Raises:
        ValueError: The file is truncated, foreign, newer or above 1 GiB. Nothing has changed.

    >>> old, new = (ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation()) for _ in "ab")
    >>> _ = old.reset(seed=0), ss.save_state(old, "state.npz"), ss.load_state(new, "state.npz")
    >>> bool((new.reset(seed=1)[0] == old.reset(seed=1)[0]).all())
    True
    """
    load_state_dict(env_or_venv, file.read(Path(path)), strict, agents=agents)
