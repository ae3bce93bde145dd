"""What all our vector envs offer besides `reset` and `step`."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, Self

from .attributes import EnvProxy, Reach
from .options import seconds_or_none
from .pool import EnvPool
from .sync import SyncReport


class VectorBase:
    """Some envs behind one object. Results by env are lists, in the order of `env_ids`."""

    def __init__(self, pool: EnvPool) -> None:
        self.pool = pool
        self.reach = Reach(pool.workforce)
        self.num_envs = pool.num_envs
        self.possible_agents: list[Hashable] = list(pool.layout.agents)
        self.metadata = pool.layout.metadata
        self.render_mode = pool.layout.render_mode

    @cached_property
    def envs(self) -> tuple[EnvProxy, ...]:
        """A stand-in for each env, as in `venv.envs[0].max_cycles`. Arrays read are copies."""
        return tuple(EnvProxy(self.reach, env_id) for env_id in self.pool.all_ids)

    def get_attr(self, name: str, env_ids: Any = None) -> list[Any]:
        """An attribute of each env, from the outermost layer that has it."""
        return self.reach.get(self.pool.checked_ids(env_ids), name)

    def set_attr(self, name: str, value: Any, env_ids: Any = None) -> None:
        """Give each env a copy of `value`, on the layer that has the attribute; one must."""
        self.reach.set(self.pool.checked_ids(env_ids), name, value)

    def call(self, name: str, /, *args: Any, env_ids: Any = None, **kwargs: Any) -> list[Any]:
        """Call a method of each env."""
        return self.reach.call(self.pool.checked_ids(env_ids), name, *args, **kwargs)

    def render(self) -> list[Any]:
        """What each env's `render` gives."""
        return self.call("render")

    def sync_statistics(self, timeout: float | None = 60) -> SyncReport:
        """Merge what every env's normalisers have seen, and give the result to all.

        A worker that doesn't answer within `timeout` seconds is left out, with a logged
        warning. Its samples join at a later sync.
        """
        return self.pool.learning.sync(seconds_or_none(timeout))

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self.pool.workforce.closed

    def close(self) -> None:
        """Close the envs and end the workers, within seconds. A second call does nothing."""
        self.pool.workforce.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_envs={self.num_envs}, agents={self.possible_agents})"


class SteppedBase(VectorBase):
    """A vector env whose `step` is `send` and then `recv`."""

    def __init__(self, pool: EnvPool, autoreset: str, *settings: Any) -> None:
        super().__init__(pool)
        self.autoreset = autoreset
        self.settings = settings
        """What the runners are told with every reset and step."""

    def read_actions(self, actions: Any, env_ids: list[int]) -> Any:
        """The caller's actions, checked, in new arrays with a row for each env."""
        raise NotImplementedError

    def results(self, env_ids: list[int], reports: list[Any]) -> Any:
        """What `step` returns for these envs, which have just been received."""
        raise NotImplementedError

    def reset_envs(self, seed: Any, options: Any, env_ids: Any) -> Any:
        """Reset some envs, and give the results in the form of a step's."""
        ids = self.pool.checked_ids(env_ids)
        seeds = self.pool.seeds_for(seed, ids)
        return self.results(ids, self.pool.reset(ids, seeds, [options] * len(ids), *self.settings))

    def _send(self, actions: Any, env_ids: Any, autoreset: str) -> list[int]:
        ids = self.pool.checked_ids(env_ids)
        self.pool.check_steppable(ids, autoreset)
        self.pool.send(ids, self.read_actions(actions, ids), *self.settings, autoreset)
        return ids

    def step_with(self, autoreset: str, actions: Any, env_ids: Any) -> Any:
        """`step`, in another autoreset mode than the vector env's own."""
        ids = self._send(actions, env_ids, autoreset)
        return self.results(ids, self.pool.finish(ids))

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start a step of all envs, or of `env_ids`, which must not be in flight."""
        self._send(actions, env_ids, self.autoreset)

    def recv(self, batch_size: int | None = None, timeout: float | None = None) -> Any:
        """The results of the first `batch_size` envs to finish, or of all in the order sent.

        After `timeout` seconds it raises `WorkerTimeout`, and can be called again.
        """
        return self.results(*self.pool.first_ready(batch_size, timeout))
