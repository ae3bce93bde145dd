"""The bases of flow wrappers, which need the env itself or all agents at once."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from ..._util.arguments import seed_or_none
from ..._util.descriptions import Described
from ..._util.seeds import Seeds
from ...spaces.fitting import summable
from ...spaces.values import ByAgent, Info, ResetOptions, StepResult, copy_value
from ..base import GymLayer, Layer, ParallelLayer, steps_applied
from ..env_views import several_agents_error
from ..layers import Env, api_of
from ..reading.results import ALL


class FlowWrapper(Described):
    """The settings of a flow wrapper. Called with an env, it gives the layer for that API."""

    layer_by_api: ClassVar[Mapping[str, Callable[..., Env]]]

    def __init__(self) -> None:
        """Without it, a subclass that has no settings would accept any."""

    def __call__(self, env: Env) -> Any:
        api = api_of(env)
        if api not in self.layer_by_api:
            raise several_agents_error(type(self).__name__)
        return self.layer_by_api[api](env, copy.copy(self))


FlowT = TypeVar("FlowT", bound=FlowWrapper)


class FlowLayer(Layer, Generic[FlowT]):
    """A layer that follows a `FlowWrapper`'s settings, and has a random stream of its own."""

    def __init__(self, env: Env, flow: FlowT) -> None:
        super().__init__(env)
        self._flow = flow
        self._was_reset = False
        self._depth = len(steps_applied(env))
        self._seeds = Seeds()
        self._stream: np.random.Generator | None = None
        self._prepare()

    def _prepare(self) -> None:
        """Check the env and set up, once."""

    @property
    def steps_applied(self) -> Sequence[object]:
        return [self._flow]

    @property
    def _rng(self) -> np.random.Generator:
        if self._stream is None:
            self._stream = self._seeds.generator(self._depth)
        return self._stream

    def _require_reset(self) -> None:
        if not self._was_reset:
            raise RuntimeError(f"call reset() before stepping {type(self._flow).__name__}")

    def _reset_inner(self, seed: int | None, options: ResetOptions) -> Any:
        self._was_reset = True
        seed = seed_or_none(seed)
        self._seeds.reset(seed)
        if seed is not None:
            self._stream = None
        return self._reader.reset(seed, options)


class ParallelFlow(FlowLayer[FlowT], ParallelLayer):
    """The base of flow wrappers for Parallel envs."""

    def reset(
        self, seed: int | None = None, options: ResetOptions = None
    ) -> tuple[ByAgent, ByAgent]:
        return self._reset_inner(seed, options)


class GymFlow(FlowLayer[FlowT], GymLayer):
    """The base of flow wrappers for Gymnasium envs."""

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> tuple[Any, Info]:
        return self._reset_inner(seed, options)


class StepSum:
    """Several Parallel steps as one: rewards add up, and of the rest each agent's last counts.

    One step can't both end an agent and ask it to act. So an agent that ends and comes back within
    these steps carries on without a flag, as in PettingZoo's `MultiEpisodeParallelEnv`.
    """

    def __init__(self, observations: ByAgent | None = None, infos: ByAgent | None = None) -> None:
        self.observations: ByAgent = dict(observations or {})
        self.rewards: ByAgent = {}
        self.terminations: ByAgent = {}
        self.truncations: ByAgent = {}
        self.infos: ByAgent = dict(infos or {})
        self.ended: set[Hashable] = set()

    def add(self, result: StepResult) -> None:
        """Take in one more step."""
        observations, rewards, terminations, truncations, infos = result
        totals = self.rewards
        for agent, reward in rewards.items():
            totals[agent] = totals.get(agent, 0.0) + summable(reward)
        if self.ended:  # A last info is kept through a late reward, and through a comeback.
            again = self.ended.intersection(infos)
            infos = {**infos, **{agent: {**self.infos[agent], **infos[agent]} for agent in again}}
            self.ended.difference_update(terminations)
        self.observations |= observations
        self.terminations |= terminations
        self.truncations |= truncations
        self.infos |= infos
        if any(terminations.values()) or any(truncations.values()):
            self._keep_endings(observations)

    def _keep_endings(self, observations: ByAgent) -> None:
        for agent in self.terminations.keys() - self.ended - {ALL}:
            if self.terminations[agent] or self.truncations.get(agent):
                self.ended.add(agent)
                # Later steps may reuse the env's arrays.
                if agent in observations:
                    self.observations[agent] = copy_value(observations[agent])
                else:
                    self.observations.pop(agent, None)
                self.infos[agent] = copy_value(self.infos.get(agent, {}))

    def result(self) -> StepResult:
        """All the steps so far, as one."""
        return self.observations, self.rewards, self.terminations, self.truncations, self.infos
