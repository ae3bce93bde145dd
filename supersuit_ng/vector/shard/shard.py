"""`Shard`: a few envs, and the only kind of object that touches them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..._util.global_generators import protected_global_generators
from ...spaces.values import keep_value
from ...wrappers.layers import Env, api_of
from ...wrappers.learning import statistics_stores
from ..errors import logger
from ..factories import Factories
from ..tables.layout import Layout
from .global_state import StateSource
from .ledger import Ledger
from .opponents import OpponentSeparator
from .runner import Runner


@dataclass(frozen=True)
class ShardSpec:
    """How to build some envs, and how to play them."""

    runner_types: Mapping[str, type[Runner]]
    """For each API that the envs may have."""
    factories: Factories
    state: StateSource = False

    def for_a_copy(self, may_restart: bool) -> "ShardSpec":
        """Without the factories, which may not pickle, unless more envs may have to be built."""
        is_needed = may_restart or callable(self.state)
        return self if is_needed else replace(self, factories=self.factories.dropped())


class Shard:
    """Builds and holds some envs, for commands to run on. Every backend holds the same shards."""

    def __init__(self, spec: ShardSpec) -> None:
        self._spec = spec
        self.current: int | None = None
        """The env being worked on, to blame for an exception."""
        self.envs: dict[int, Env] = {}
        self.runners: dict[int, Runner] = {}
        self.opponents = OpponentSeparator([])

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_spec": self._spec.for_a_copy(may_restart=False)}

    def carry_on_from(self, saved: "Shard") -> None:
        """Take on the envs of a copy, and all that goes with them."""
        vars(self).update(vars(saved), _spec=self._spec)

    def build(self, env_id: int) -> Env:
        """The env, which is built when it is first asked for."""
        self.current = env_id
        runner_types = self._spec.runner_types
        if env_id not in self.envs:
            env = self._spec.factories[env_id]()
            api = api_of(env)
            self.envs[env_id] = env
            if api not in runner_types:
                advice = next(iter(runner_types.values())).wrong_api
                raise TypeError(f"{env} is an env of the {api} API. {advice}")
            for store in statistics_stores(env).values():
                store.join_vector_env()
        return self.envs[env_id]

    def build_all(self, layout: Layout) -> None:
        """Build every env, and its runner."""
        spec = self._spec
        distinct = set()
        runner_type = spec.runner_types[layout.api]
        self.row_format = runner_type.row_format(layout)
        self.ledger = Ledger(spec.factories.env_ids, len(layout.agents))
        for env_id in spec.factories.env_ids:
            env = self.build(env_id)
            if id(env.unwrapped) in distinct:
                raise ValueError("make_env returned the same env twice; it must build a new one")
            distinct.add(id(env.unwrapped))
            layout.check(env, env_id)
            self.runners[env_id] = runner_type(env, env_id, layout, spec.state)
        self.opponents = OpponentSeparator(self.envs.values())
        self.opponents.separate()

    def sample_state(self, env_id: int) -> Any:
        """What the function `state=` gives for a spare env, which is built and reset for that."""
        spec = self._spec
        self.current = env_id
        env = spec.factories[env_id]()
        try:
            with protected_global_generators():
                env.reset(seed=0)
                return keep_value(spec.state(env))  # type: ignore[operator]
        finally:
            if env is not self.envs[env_id]:
                env.close()

    def each_runner(self, env_ids: list[int]) -> Iterator[Runner]:
        """The runners of these envs, each of which is `current` in its turn."""
        for env_id in env_ids:
            self.current = env_id
            yield self.runners[env_id]

    def each_env(self, env_ids: list[int]) -> Iterator[Env]:
        """These envs, each of which is `current` in its turn."""
        for env_id in env_ids:
            self.current = env_id
            yield self.envs[env_id]

    def close(self) -> None:
        """Close each env once, whatever the others do."""
        while self.envs:
            env_id = next(iter(self.envs))
            try:
                self.envs.pop(env_id).close()
            except Exception:
                logger.exception("env %d raised in close()", env_id)
