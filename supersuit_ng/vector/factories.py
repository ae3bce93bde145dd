"""From `make_env`, in any of its forms, to a way of building each env."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

from .._util.arguments import whole_number
from .._util.snapshots import Snapshot
from ..wrappers.batched_env import advice_for_simulator
from ..wrappers.layers import Env
from ..wrappers.learning import follows_another, statistics_stores

Factory = Callable[[], Env]


class Factories:
    """The factories of the envs `env_ids`. One that serves them all is held only once."""

    def __init__(self, factories: Sequence[Factory], env_ids: range) -> None:
        self._factories = factories
        self.env_ids = env_ids

    @classmethod
    def given(cls, make_env: Any, num_envs: int | None) -> "Factories":
        """From a factory, an env to copy, or a list of these."""
        listed = isinstance(make_env, (list, tuple))
        makers = list(make_env) if listed else [make_env]
        count = whole_number("num_envs", len(makers) if num_envs is None else num_envs)
        if listed and len(makers) != count:
            raise ValueError(f"num_envs is {count}, but make_env lists {len(makers)} factories")
        distinct = {id(maker): maker for maker in makers}
        factories = {key: as_factory(maker) for key, maker in distinct.items()}
        return cls([factories[id(maker)] for maker in makers], range(count))

    def built_alike(self) -> set[int]:
        """The envs that are built in just the same way as another."""
        uses = collections.Counter(id(self[env_id]) for env_id in self.env_ids)
        return {env_id for env_id in self.env_ids if uses[id(self[env_id])] > 1}

    def dropped(self) -> "Factories":
        """The same env ids with no factories, for envs that will never be built again."""
        return Factories([], self.env_ids)

    def part(self, env_ids: range) -> "Factories":
        """The factories of one worker's envs."""
        if len(self._factories) <= 1:
            return Factories(self._factories, env_ids)
        return Factories([self[env_id] for env_id in env_ids], env_ids)

    def __getitem__(self, env_id: int) -> Factory:
        if not self._factories:
            raise ValueError("a copy of a vector env can build no more envs: reset it first")
        return self._factories[env_id - self.env_ids.start if len(self._factories) > 1 else 0]


def as_factory(maker: Any) -> Factory:
    """A factory as it is, or one that copies an env."""
    if isinstance(maker, Env):
        if follows_another(maker):
            raise following_copies_error()
        return _Copies(maker)
    if not callable(maker):
        raise TypeError(
            f"make_env must be an env, or a function that builds one, not {maker!r}"
            + advice_for_simulator(maker)
        )
    return maker


def following_copies_error() -> ValueError:
    """The error for an env that follows statistics, where its copies could not."""
    return ValueError(
        "copies of an env, and envs on workers, can't follow another env's statistics. Build the "
        "vector env first, and give that to follow_statistics"
    )


class _Copies:
    """Builds copies of an env as it was when this was made."""

    def __init__(self, env: Env) -> None:
        try:
            self._snapshot = Snapshot(env)
        except Exception as error:
            raise TypeError(
                f"{env} can't be copied ({error}). Pass a function that builds it instead"
            ) from error

    def __call__(self) -> Env:
        env = self._snapshot.copy()
        for store in statistics_stores(env).values():
            store.settle()  # Or every copy would hand over the original's samples as its own.
        return env
