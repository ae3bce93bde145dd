"""`EnvShard`: a shard that steps its envs one by one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..._util.deep_copies import DeepCopied
from ..._util.global_generators import protected_global_generators
from ...spaces.values import ResetOptions, keep_value
from ...wrappers.layers import Env, api_of
from ...wrappers.learning import statistics_stores
from ..errors import logger
from ..events import Event
from ..factories import Factories
from ..tables.casting import reward_rows
from ..tables.layout import Layout
from ..tables.table import RowFormat
from .global_state import StateSource, own_state
from .opponents import OpponentSeparator
from .runner import Runner
from .shard import Shard, Spec, row_format_of


@dataclass(frozen=True)
class ShardSpec(Spec):
    """How to build some envs, and how to play them."""

    runner_types: Mapping[str, type[Runner]]
    """For each API that the envs may have."""
    factories: Factories
    state: StateSource = False

    @property
    def num_envs(self) -> int:
        return len(self.factories.env_ids)

    def new_shard(self) -> "EnvShard":
        return EnvShard(self)

    def row_format(self, layout: Layout) -> RowFormat:
        return row_format_of(layout, self.runner_types[layout.api].columns(layout))

    def for_a_copy(self, may_restart: bool) -> "ShardSpec":
        """Without the factories, which may not pickle, unless more envs may have to be built."""
        is_needed = may_restart or callable(self.state)
        return self if is_needed else replace(self, factories=self.factories.dropped())


class EnvShard(DeepCopied, Shard):
    """Has a `Runner` for each env."""

    def __init__(self, spec: ShardSpec) -> None:
        super().__init__(spec.factories.env_ids, spec.state)
        self._spec = spec
        self.envs: dict[int, Env] = {}
        self.runners: dict[int, Any] = {}
        self._opponents = OpponentSeparator([])

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_spec": self._spec.for_a_copy(may_restart=False)}

    def carry_on_from(self, saved: "EnvShard") -> None:
        """Take on the envs of a copy, and all that goes with them."""
        vars(self).update(vars(saved), _spec=self._spec)

    def describe(self) -> Layout:
        return Layout.of(self._build(self.env_ids[0]))

    def _build(self, env_id: int) -> Env:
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

    def build_all(self, layout: Layout, row_format: RowFormat) -> None:
        super().build_all(layout, row_format)
        distinct = set()
        runner_type = self._spec.runner_types[layout.api]
        for env_id in self.env_ids:
            env = self._build(env_id)
            if id(env.unwrapped) in distinct:
                raise ValueError("make_env returned the same env twice; it must build a new one")
            distinct.add(id(env.unwrapped))
            layout.check(env, env_id)
            self.runners[env_id] = runner_type(env, env_id, layout, self.state_source)
        self._opponents = OpponentSeparator(self.envs.values())
        self._opponents.separate()

    def sample_state(self, env_id: int) -> Any:
        """The state of a spare env, which is built and reset for that."""
        spec = self._spec
        self.current = env_id
        env = spec.factories[env_id]()
        try:
            with protected_global_generators():
                env.reset(seed=0)
                return keep_value(spec.state(env)) if callable(spec.state) else own_state(env)
        finally:
            if env is not self.envs[env_id]:
                env.close()

    def each_env(self, env_ids: list[int]) -> Iterator[Env]:
        for env_id in env_ids:
            self.current = env_id
            yield self.envs[env_id]

    def apply(self, function: Callable[[Any], object], env_ids: list[int]) -> list[object]:
        results = [function(env) for env in self.each_env(env_ids)]
        self._opponents.separate()  # It may have given an env a policy.
        return results

    def render(self, env_id: int) -> object:
        self.current = env_id
        return self.envs[env_id].render()

    def start_episodes(
        self, event: Event, seeds: Mapping[int, int | None], options: list[ResetOptions]
    ) -> None:
        for row, env_id in enumerate(event["env_ids"]):
            self.current = env_id
            self.runners[env_id].start_episode(event, row, seeds.get(env_id), options[row])

    def play(self, event: Event, actions: Any) -> None:
        env_ids = event["env_ids"]
        runners = self.runners
        by_env = runners[env_ids[0]].actions_by_env(actions)
        rows = zip(range(len(env_ids)), env_ids, by_env, event["restarted"].tolist(), strict=False)
        rewards = []
        for row, env_id, own, is_lost in rows:
            self.current = env_id
            runner = runners[env_id]
            rewards.append(
                runner.end_lost_episode(event, row) if is_lost else runner.play(event, row, own)
            )
        self.current = None  # The error names the env.
        event["rewards"][:] = reward_rows(rewards, self.layout.agents, env_ids)

    def close(self) -> None:
        while self.envs:
            env_id = next(iter(self.envs))
            try:
                self.envs.pop(env_id).close()
            except (Exception, SystemExit):  # Some end with `pygame.quit(); sys.exit()`.
                logger.exception("env %d raised in close()", env_id)
