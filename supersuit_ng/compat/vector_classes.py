"""SuperSuit's vector env classes, with its conventions, over `vectorize`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium.spaces import Space
from pettingzoo import ParallelEnv

from .._util.arguments import flag, seeds_for, whole_number
from .._util.names import short_list
from .._util.snapshots import CopiedWhole
from ..adapters.gymnasium import RowsVectorEnv
from ..adapters.rows import Rows
from ..spaces.masks import MASK
from ..spaces.tree import rows_at
from ..spaces.values import ResetOptions
from ..vector.env import vectorize
from ..vector.factories import as_factory
from ..wrappers.base import ParallelLayer
from ..wrappers.layers import Env, layer_owning, layer_with


class _EveryonePresent(ParallelLayer):
    """Refuses an env in which agents come and go, which would otherwise train on zeros."""

    black_death = False

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        self._count = len(self.env.possible_agents)
        self._check()
        return result

    def step(self, actions: Any) -> Any:
        result = self.env.step(actions)
        if self.env.agents != self.agents:
            self._check()
        return result

    def _check(self) -> None:
        agents = self.agents = list(self.env.agents)
        if 0 < len(agents) < self._count and not self.black_death:
            absent = [agent for agent in self.possible_agents if agent not in agents]
            raise ValueError(
                f"{short_list(absent)} are out of play while the episode goes on. Wrap the env in "
                "black_death_v3, or pass black_death=True to pettingzoo_env_to_vec_env_v1"
            )


class _LocalEnv:
    """An env of this process. As in a worker, attributes are found through anybody's wrappers."""

    __slots__ = ("_env",)

    def __init__(self, env: Env) -> None:
        object.__setattr__(self, "_env", env)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._env)

    def __getattr__(self, name: str) -> Any:
        layer = layer_with(self._env, name)
        return getattr(self._env if layer is None else layer, name)

    def __setattr__(self, name: str, value: object) -> None:
        owner = layer_owning(self._env, name)
        setattr(self._env if owner is None else owner, name, value)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _view_of, (self._env,)


def _view_of(env: Env) -> _LocalEnv:
    return _LocalEnv(env)


def _guarded(par_env: ParallelEnv, black_death: bool) -> _EveryonePresent:
    guard = _EveryonePresent(par_env)
    guard.black_death = flag("black_death", black_death)
    return guard


def check_is_not_overridden(venv: object) -> None:
    """We run the envs inside it, so a subclass's own stepping would be dropped unseen."""
    theirs = [
        vars(kind)
        for kind in type(venv).__mro__
        if not kind.__module__.startswith(("supersuit_ng", "gymnasium"))
    ]
    names = ("reset", "step", "step_async", "step_wait")
    if overridden := [name for name in names if any(name in own for own in (*theirs, vars(venv)))]:
        raise TypeError(
            f"{type(venv).__name__} has its own {', '.join(overridden)}, which would not be run. "
            "Move that into a wrapper round the PettingZoo env, or round the result"
        )


def env_inside(made: Any) -> Any:
    """What to run for one of the things that SuperSuit concatenates."""
    if isinstance(made, MarkovVectorEnv):
        check_is_not_overridden(made)
        return _guarded(made.par_env, made.black_death)
    if not isinstance(made, (ParallelEnv, gymnasium.Env)):
        raise TypeError(
            f"can't concatenate {made!r}. Pass what pettingzoo_env_to_vec_env_v1 returns, or a "
            "Gymnasium env, and put vector wrappers round the result"
        )
    return made


def _build(factory: Callable[[], Any]) -> Any:
    return env_inside(factory())


def _is_guarded(env: Env) -> bool:
    return isinstance(env, _EveryonePresent)


def _refuse_another_env() -> NoReturn:
    raise AttributeError(
        "par_env can't be replaced: the vector env would go on stepping the old one. Wrap the env "
        "before you vectorise it, or set an attribute of par_env"
    )


class _SuperSuitVectorEnv(CopiedWhole, RowsVectorEnv):
    """Spaces are those of one row, infos are a list, and resets happen in the same step."""

    def reset(self, seed: Any = None, options: ResetOptions = None) -> Any:
        env_ids = list(range(self.venv.num_envs))
        return self.rows.reset(env_ids, seeds_for(seed, env_ids), [options] * len(env_ids))

    def step_async(self, actions: Any) -> None:
        """Start a step."""
        self.rows.send(actions)

    def step_wait(self) -> Any:
        """Finish the step."""
        step = self.rows.receive()
        observations, rewards, terminations, truncations, _, endings = step
        infos = step.listed_infos()
        for row, obs, reset_info in endings:
            infos[row] = {**reset_info, **infos[row], "terminal_observation": obs}
            if MASK in reset_info:  # It must go with the observation, which is the new episode's.
                infos[row][MASK] = reset_info[MASK]
        return observations, rewards.astype(np.float32), terminations, truncations, infos

    def step(self, actions: Any) -> Any:
        self.step_async(actions)
        return self.step_wait()

    def render(self) -> Any:
        return self.rows.venv.render([0])[0]

    def env_is_wrapped(self, wrapper_class: type) -> list[bool]:
        """Whether each row's env has a layer of that class."""
        return self.rows.is_wrapped(range(self.num_envs), wrapper_class)


class MarkovVectorEnv(_SuperSuitVectorEnv):
    """One Parallel env, `par_env` itself, with a row for each agent.

    Args:
        par_env: A Parallel env whose agents have equal spaces.
        black_death: Show zeros for agents that leave early or join late. Without it they are an
            error.

    >>> from supersuit_ng.compat import MarkovVectorEnv
    >>> MarkovVectorEnv(pettingzoo.make("parallel", "classic/rps-v2")).num_envs
    2
    """

    def __init__(self, par_env: ParallelEnv, black_death: bool = False) -> None:
        if not isinstance(par_env, ParallelEnv):
            raise TypeError(
                f"expected a Parallel env, not {par_env!r}. Build it with parallel_env(), or "
                "convert an AEC env with PettingZoo's aec_to_parallel"
            )
        self._guard = _guarded(par_env, black_death)
        super().__init__(Rows(vectorize(lambda: self._guard, 1), "pettingzoo_env_to_vec_env_v1"))

    @property
    def par_env(self) -> ParallelEnv:
        """The env that it steps."""
        return self._guard.env

    @par_env.setter
    def par_env(self, env: ParallelEnv) -> None:
        if "_guard" in vars(self) and env is not self.par_env:  # A subclass may set it first.
            _refuse_another_env()

    @property
    def black_death(self) -> bool:
        """Whether agents may be out of play."""
        return self._guard.black_death

    @black_death.setter
    def black_death(self, allowed: bool) -> None:
        self._guard.black_death = flag("black_death", allowed)


class ConcatPart:
    """One entry of `ConcatVecEnv.vec_envs`. It stands for an env's rows, which step with all."""

    def __init__(self, whole: "ConcatVecEnv", env_id: int, env: Any, is_guarded: bool) -> None:
        self._rows = whole.rows
        self._env_id = env_id
        self._env = env
        self._is_guarded = is_guarded
        self.num_envs = whole.rows.width
        self.observation_space = whole.observation_space
        self.action_space = whole.action_space
        self.metadata = whole.metadata
        self.render_mode = whole.render_mode

    @property
    def unwrapped(self) -> "ConcatPart":
        """Itself, as for any vector env that is no wrapper."""
        return self

    @property
    def par_env(self) -> Any:
        """The env; on a worker, a stand-in for it."""
        env = self._env.env if self._is_guarded else self._env
        return _LocalEnv(env) if isinstance(env, Env) else env

    @par_env.setter
    def par_env(self, env: ParallelEnv) -> None:
        _refuse_another_env()

    @property
    def black_death(self) -> bool:
        """Whether agents may be out of play."""
        return self._env.black_death if self._is_guarded else False

    @black_death.setter
    def black_death(self, allowed: bool) -> None:
        if not self._is_guarded:
            raise AttributeError("only a part that was a MarkovVectorEnv has a black_death to set")
        self._env.black_death = flag("black_death", allowed)

    def reset(self, seed: int | None = None, options: ResetOptions = None) -> tuple[Any, Any]:
        """Reset this env alone, and give the observations and infos of its rows."""
        observations, infos = self._rows.reset([self._env_id], [seed], [options])
        first = self._env_id * self.num_envs
        return rows_at(observations, slice(first, first + self.num_envs)), infos

    def step(self, actions: Any) -> NoReturn:
        """Always a `RuntimeError`."""
        raise RuntimeError("the parts of a concatenation step together: step the whole of it")

    def render(self) -> Any:
        """What the env's `render` gives."""
        return self._rows.venv.render([self._env_id])[0]


class ConcatVecEnv(_SuperSuitVectorEnv):
    """The rows of what each of `vec_env_fns` builds: a `MarkovVectorEnv` or a Gymnasium env.

    Args:
        vec_env_fns: Functions that each build a `MarkovVectorEnv` or a Gymnasium env.
        obs_space: Not needed: it is read from the envs.
        act_space: Likewise.
        num_workers: How many worker processes to use; with 0 the envs run in this one.

    >>> from supersuit_ng.compat import ConcatVecEnv
    >>> ConcatVecEnv([lambda: gymnasium.make("CartPole-v1")] * 3).reset(seed=0)[0].shape
    (3, 4)
    """

    def __init__(
        self,
        vec_env_fns: Sequence[Callable[[], Any]],
        obs_space: Any = None,
        act_space: Any = None,
        *,
        num_workers: int = 0,
    ) -> None:
        self.vec_env_fns = list(vec_env_fns)
        builders = {id(fn): partial(_build, fn) for fn in self.vec_env_fns}
        venv = vectorize([builders[id(fn)] for fn in self.vec_env_fns], None, num_workers)
        super().__init__(Rows(venv, "concat_vec_envs_v1"))
        envs = venv.envs if num_workers else venv.apply(lambda env: env)
        self.vec_envs = [
            ConcatPart(self, env_id, envs[env_id], is_guarded)
            for env_id, is_guarded in enumerate(venv.apply(_is_guarded))
        ]


class SingleVecEnv(ConcatVecEnv):
    """A `ConcatVecEnv` of one Gymnasium env.

    Args:
        vec_env_fns: A list with the function that builds it.
        obs_space: Not needed: it is read from the envs.
        act_space: Likewise.
        num_workers: How many worker processes to use; with 0 the envs run in this one.

    >>> from supersuit_ng.compat import SingleVecEnv
    >>> SingleVecEnv([lambda: gymnasium.make("CartPole-v1")]).num_envs
    1
    """


class ProcConcatVec(ConcatVecEnv):
    """A `ConcatVecEnv` with a worker for each factory.
    Args:
        vec_env_constrs: Functions that each build a `MarkovVectorEnv` or a Gymnasium env.
        observation_space: Not needed: it is read from the envs.
        action_space: Likewise.
        tot_num_envs: Likewise.
        metadata: Likewise.

    >>> from supersuit_ng.compat import ProcConcatVec
    >>> venv = ProcConcatVec([lambda: gymnasium.make("CartPole-v1")] * 2)
    >>> venv.num_envs, venv.close()
    (2, None)
    """

    def __init__(
        self,
        vec_env_constrs: Sequence[Callable[[], Any]],
        observation_space: Space | None = None,
        action_space: Space | None = None,
        tot_num_envs: int | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(vec_env_constrs, num_workers=len(vec_env_constrs))


def vec_env_args(env: Any, num_envs: int) -> tuple[list[Callable[[], Any]], Any, Any]:
    """The arguments of a `ConcatVecEnv` of copies of `env`: factories, and the two spaces.

    Args:
        env: The env to copy.
        num_envs: How many copies to run.

    >>> from supersuit_ng.compat import ConcatVecEnv, vec_env_args
    >>> ConcatVecEnv(*vec_env_args(gymnasium.make("CartPole-v1"), 3)).num_envs
    3
    """
    factories = [as_factory(env_inside(env))] * whole_number("num_envs", num_envs)
    return factories, env.observation_space, env.action_space


def workers_for(num_cpus: int, copies: int) -> int:
    """SuperSuit starts no more workers than there are copies, and one means this process."""
    workers = min(whole_number("num_cpus", num_cpus, 0), copies)
    return 0 if workers == 1 else workers


def _concatenated(num_cpus: int, vec_env_fns: Sequence[Any], *spaces: Any, **named: Any) -> Any:
    factories = list(vec_env_fns)
    workers = workers_for(num_cpus, len(factories))
    return ConcatVecEnv(factories, *spaces, **named, num_workers=workers)


def MakeCPUAsyncConstructor(max_num_cpus: int) -> Callable[..., ConcatVecEnv]:
    """`ConcatVecEnv` on that many worker processes; for 0 or 1, or one env, in this process.

    Args:
        max_num_cpus: The most workers to start.

    >>> from supersuit_ng.compat import MakeCPUAsyncConstructor
    >>> venv = MakeCPUAsyncConstructor(2)([lambda: gymnasium.make("CartPole-v1")] * 4, None, None)
    >>> venv.num_envs, venv.close()
    (4, None)
    """
    return partial(_concatenated, whole_number("num_cpus", max_num_cpus, 0))
