"""`BatchModifier`: a transform of many agents' values at once, and all that the engine runs."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, TypeVar

import numpy as np
from gymnasium.spaces import Space

from ..._util.names import label
from ...spaces.bounds import ARRAY_SPACES
from ...spaces.compare import AgentSpaces, fingerprint
from ...spaces.fitting import Fit
from ...spaces.masks import MASK
from ...spaces.tree import Path, leaves
from ...spaces.values import Info
from .base import ActsOnLeaves, BaseModifier, Roster, checked_space, overrides, with_default_hooks
from .context import CopyContext, EnvContext, EnvViews, Slots

T = TypeVar("T")


@with_default_hooks
class BatchModifier(ActsOnLeaves):
    """A transform for many agents at once, like the built-in ones. It knows no env.

    A slot is one agent in one env. One copy serves all slots with equal spaces, and keeps its state
    in arrays with `num_slots` rows, made in `setup_slots` or, for a leaf, in its space hook. Each
    hook gets `slots`, a slice or an index array, and values with a row for each of those. One agent
    is a batch of one. Within a step the hooks run in the order `actions`, `acted`, `rewards`,
    `observations`, `infos`. If a reset changes which agents have equal spaces, they get new copies:
    what is learned for good belongs in `shared_state`, or in a `BatchStatisticsModifier`.

    As for a `LeafModifier`, each leaf of a Dict or Tuple that `fits` gets a copy of its own.
    Observations come in their space's shape and dtype, or else are refused. Rewards come as
    float64, and actions in their space's shape. A hook may write into its values, or keep them.

    Args:
        keys: The parts of a Dict or Tuple to apply it to; by default all that fit.
        agents: The agents, or types of agents, to apply it to; by default all.

    >>> class Total(ss.BatchModifier):
    ...     def observation_space(self, space):
    ...         self.totals = np.zeros((self.num_slots, *space.shape), space.dtype)
    ...         return gymnasium.spaces.Box(-np.inf, np.inf, space.shape, space.dtype)
    ...     def reset(self, slots):
    ...         self.totals[slots] = 0
    ...     def observations(self, observations, slots, is_turn):
    ...         totals = self.totals[slots] + observations
    ...         if is_turn:
    ...             self.totals[slots] = totals
    ...         return totals
    >>> with ss.wrap(ss.vectorize(lambda: gymnasium.make("CartPole-v1"), 3), Total()) as venv:
    ...     venv.reset(seed=0)[0]["agent_0"].shape
    (3, 4)
    """

    # What a subclass may declare.
    by_leaf = True
    """Clear this to get whole observations and actions: dicts and tuples of batches."""
    fit = Fit()
    """How closely an observation must keep to its space."""
    ignores_spaces = False
    """Set this to have one copy for all agents, whatever their spaces."""
    sees_all_agents = False
    """Set this too if `rewards` mixes them: each batch then has all the agents of its envs."""
    takes_newcomers = False
    """Set this if it keeps no history, so that a copy can take in agents that are born."""
    takes_lists = False
    """Set this to get each value as it came, in a list or an array, and to return a list."""
    takes_reward_vectors = False
    """Set this if `rewards` may have more axes, for several objectives."""
    infos_needed: Literal["all", "not empty", "last"] = "all"
    """The infos that `infos` may change. A vector env need give it no others."""

    # What a copy can read, from `setup_slots` on.
    num_slots: int
    """How many slots this copy serves. They go env by env, with the same agents in each."""
    slot_agents: np.ndarray
    """The agent of each slot."""
    slot_envs: np.ndarray
    """The env of each slot: its number in a vector env, and else 0."""
    num_envs: int
    """How many envs there are."""
    takes_turns: bool
    """Whether they are AEC envs."""

    def prepare(self, views: EnvViews, possible_agents: list[Hashable] | None) -> None:
        """Called once when wrapping, before any copy is made. Refuse an unfit env here."""

    def setup_slots(self) -> None:
        """Called when this copy gets its slots, before the space hooks."""

    def reset(self, slots: Slots) -> None:
        """These slots begin an episode: all at the env's reset, and a latecomer's as it joins."""

    def reset_envs(self, env_ids: np.ndarray) -> None:
        """These envs have been reset. It is called before `reset`."""

    def actions(self, actions: Any, slots: Slots) -> Any:
        """The actions to pass inwards, which are then given the types of the inner space."""
        return actions

    def acted(self, slots: Slots) -> None:
        """The env has played an action of each of these slots."""

    def rewards(self, rewards: np.ndarray, slots: Slots) -> np.ndarray:
        """The rewards to hand out. On an AEC env it is called after any agent's action."""
        return rewards

    def observations(self, observations: Any, slots: Slots, is_turn: bool) -> Any:
        """The observations to hand out. History and statistics move only if `is_turn`."""
        return observations

    def ends(self, flags: Any, slots: Slots) -> None:
        """These slots' episodes have ended. `flags` has `(terminated, truncated)` for each."""

    def infos(self, infos: list[Info], slots: Slots) -> list[Info]:
        """The infos to hand out. It changes no state, and makes a new dict to add a key."""
        return infos

    def returns(self, returns: np.ndarray, slots: Slots) -> np.ndarray:
        """What a vector env reports for episodes that are over. NaN: nothing has counted it."""
        return returns

    def action_mask(self, mask: Any) -> Any:
        """If it changes the action space: one mask for the outer actions, or None to drop it."""
        return None

    def state_space(self, space: Any) -> Space:
        """The outer space of the env's `state()`."""
        return space

    def states(self, states: Any, is_turn: bool) -> Any:
        """The states to hand out, with a row for each env. It needs `sees_all_agents`."""
        return states

    def group_key(self, spaces: AgentSpaces) -> Hashable:
        """Agents for whom this is equal share a copy."""
        return None if self.ignores_spaces else tuple(map(fingerprint, spaces))

    def needed_fits(self, space: Space) -> Mapping[Path, Fit | None]:
        arrays = (path for path, leaf in leaves(space) if isinstance(leaf, ARRAY_SPACES))
        return {} if self.takes_lists else dict.fromkeys(arrays, self.fit)

    def chosen_leaves(self, space: Space) -> dict[Path, Space]:
        return super().chosen_leaves(space) if self.by_leaf else {(): space}

    @staticmethod
    def stateless(hook: T) -> T:
        """Decorates `observations` if it ignores `is_turn`. An AEC env is then observed less."""
        vars(hook)["stateless"] = True
        return hook

    def generators(self, slots: Slots) -> list[np.random.Generator]:
        """Each slot's own random stream, which follows from the reset's seed."""
        envs, position, *_ = self._context
        return [envs.generator(env_id, agent, position) for env_id, agent in self._pairs(slots)]

    def inner_infos(self, slots: Slots) -> list[Info]:
        """Each slot's present info, as the layers inside this one give it."""
        envs, position, *_ = self._context
        return [envs.info_before(env_id, agent, position) for env_id, agent in self._pairs(slots)]

    def inner_masks(self, slots: Slots) -> list[Any]:
        """Each slot's present mask: from its info, or else the env's `action_masks()`, or None."""
        envs, position, *_ = self._context
        masks = [info.get(MASK) for info in self.inner_infos(slots)]
        for row, (env_id, agent) in enumerate(self._pairs(slots)):
            if masks[row] is None:
                mask = envs.views.method_mask(env_id, agent)
                masks[row] = envs.mask_before(agent, mask, position)
        return masks

    def env_state_space(self) -> Space:
        """The space of the env's `state()`. If it changes, the space hooks run again."""
        return self._context.envs.state_space(type(self).__name__)

    def env_states(self, slots: Slots) -> Any:
        """A batch with the present state of each slot's env."""
        return self._context.envs.views.states(self.slot_envs[slots])

    def env_pixels(self) -> Any:
        """What the env renders. A vector env has no pixels."""
        return self._context.envs.views.pixels()

    def have_joined(self, slots: Slots) -> np.ndarray:
        """Whether each slot has been in play since its env's reset."""
        return self._context.envs.has_joined[self.slot_envs[slots], self._columns[slots]]

    def are_present(self, slots: Slots) -> np.ndarray:
        """Whether each slot takes part in this step. Others may be paid as well."""
        return self._context.envs.is_playing[self.slot_envs[slots], self._columns[slots]]

    def are_done(self, slots: Slots) -> np.ndarray:
        """In `infos`: whether each slot is terminated or truncated."""
        return self._context.envs.is_done[self.slot_envs[slots], self._columns[slots]]

    def culprit(self, slots: Slots, is_bad: Any) -> str:
        """For an error message: the agent and env of the first row that has a bad entry."""
        pairs = self._pairs(slots)
        env_id, agent = pairs[np.reshape(is_bad, (len(pairs), -1)).any(axis=1).argmax()]
        return f"agent {agent!r}" + (f" in env {env_id}" if self._context.envs.is_vector else "")

    def _pairs(self, slots: Slots) -> list[tuple[int, Hashable]]:
        return list(zip(self.slot_envs[slots].tolist(), self.slot_agents[slots], strict=True))

    # The rest is for the engine. The adapters of other modifiers override it.

    leaf_side = ""
    """In the copy for a leaf: whether that is of the "observation" or the "action" space."""

    @property
    def modifier_name(self) -> str:
        """What messages call it."""
        return type(self).__name__

    def attach(
        self,
        envs: EnvContext,
        position: int,
        spaces: Mapping[Any, AgentSpaces],
        roster: Roster,
    ) -> None:
        """Serve the agents that have these inner spaces, in all envs."""
        agents = np.tile(np.fromiter(spaces, object, len(spaces)), envs.num_envs)
        has_new_slots = "slot_agents" not in vars(self) or list(self.slot_agents) != list(agents)
        self._context = CopyContext(envs, position)
        self._columns = np.tile([envs.columns.get(a, 0) for a in spaces], envs.num_envs).astype(int)
        self.num_slots = len(agents)
        self.slot_agents = agents
        self.slot_envs = np.arange(envs.num_envs).repeat(len(spaces))
        self.num_envs = envs.num_envs
        self.takes_turns = envs.takes_turns
        self.shared_state = envs.shared_states[position, 0]
        self.roster = roster
        if spaces:
            self.agent = agents[0]
            self.inner_observation_space, self.inner_action_space = spaces[self.agent]
        if has_new_slots:
            self.setup_slots()

    def outer_spaces(self, side: str, inner: Mapping[Any, Space]) -> dict[Any, Space]:
        """Each agent's outer "observation" or "action" space."""
        given = inner[self.agent]
        outer = getattr(self, f"{side}_space")(given)
        checked_space(outer, self.modifier_name, side, self.agent)
        return dict(inner) if outer is given else dict.fromkeys(inner, outer)

    def has_hook(self, name: str) -> bool:
        """Whether that hook does anything."""
        return name not in self.idle_hooks and overrides(self, name)

    def changes(self, name: str) -> bool:
        """Whether that hook may return other values than it gets."""
        return self.has_hook(name) and not hasattr(getattr(self, name), "only_reads")

    def types_actions(self) -> bool:
        """Whether actions get the inner space's types. They do even where its hook is idle."""
        return overrides(self, "actions") and not hasattr(self.actions, "only_reads")

    def needs_turns(self) -> bool:
        """Whether it must see the observation of each turn, even if nobody else looks."""
        return self.has_hook("observations") and not hasattr(self.observations, "stateless")

    def learners(self, part: str) -> dict[str, list[BaseModifier]]:
        """What has the `state_dict`s, by a lasting name that ends in `part`: one, or one by env."""
        agents = " and ".join(map(label, dict.fromkeys(self.slot_agents)))
        return {f"{agents} {part}".strip(): [self]}
