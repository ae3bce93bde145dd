"""How real envs deviate from their API, as mixins for the envs of `tests/envs.py`."""

import copy

import numpy as np

from supersuit_ng.spaces.tree import map_leaves
from tests.envs import WORLDS, GymWorld, ParallelWorld


def sloppy(deviation, api):
    """The world class of that API, with the deviation."""
    if api != "Gymnasium":
        return type(deviation.__name__, (deviation, WORLDS[api]), {})

    class Solo(GymWorld):
        world_class = type(deviation.__name__, (deviation, ParallelWorld), {})

    if hasattr(deviation, "action_masks"):
        Solo.action_masks = lambda self: self.world.mask()
    return Solo


def is_aec(world):
    return hasattr(world, "last")


class StillReports:
    """Parallel: the dead stay in every dict, flagged and unpaid."""

    apis, remark = ["Parallel"], "still reported"

    def begin(self, seed, options):
        super().begin(seed, options)
        self.dead = {}

    def step(self, actions):
        result = super().step(actions)
        for agent, flags in self.dead.items():
            entries = self.observe(agent), 0.0, *flags, self.info(agent)
            for part, entry in zip(result, entries, strict=True):
                part[agent] = entry
        self.dead |= {
            a: self.ending(a) for a in result[2] if a not in self.dead and any(self.ending(a))
        }
        return result


class NeverPrunes(StillReports):
    """Parallel: they stay in `agents` too, and it takes an action for each by position."""

    remark = "stay in `agents`"

    def step(self, actions):
        by_position = zip(self.agents, actions.values(), strict=True)
        actions = {agent: action for agent, action in by_position if agent not in self.dead}
        self.agents = list(actions)
        result = super().step(actions)
        self.agents = [*self.dead, *self.agents]
        return result


class EndsByAll:
    apis, remark = ["Parallel"], "__all__"

    def step(self, actions):
        observations, rewards, terminations, truncations, infos = super().step(actions)
        self.agents += [agent for agent in truncations if truncations[agent]]
        truncations = {**dict.fromkeys(truncations, False), "__all__": any(truncations.values())}
        return observations, rewards, terminations, truncations, infos


class TupleFlags:
    apis, remark = ["Parallel", "Gymnasium"], "tuple or an array"

    def step(self, actions):
        observations, rewards, terminations, truncations, infos = super().step(actions)
        terminations = {agent: (flag, flag) for agent, flag in terminations.items()}
        truncations = {agent: np.array([flag, flag]) for agent, flag in truncations.items()}
        return observations, rewards, terminations, truncations, infos


class NoInfos:
    apis, remark = ["Parallel"], "missing"

    def _infos(self, agents):
        return {}


class NoneInfos:
    apis, remark = list(WORLDS), "missing"

    def info(self, agent):
        return None


class TextInfos:
    apis, remark = ["AEC", "Parallel"], "no dict"

    def info(self, agent):
        return " "


class NoLastObservation:
    apis, remark = list(WORLDS), "no last observation"

    def observe(self, agent):
        ended = self.t >= min(self.length, self.deaths.get(agent, self.length))
        return None if ended else super().observe(agent)


class NoMetadata:
    apis, remark = ["AEC", "Parallel"], "metadata"

    @property
    def metadata(self):
        raise AttributeError("metadata")


class NoDeadStep:
    """AEC: a dead step only passes the turn on, and leaves the rewards as they were."""

    apis, remark = ["AEC"], "stay in `agents`"

    def begin(self, seed, options):
        super().begin(seed, options)
        self.dead = []

    def step(self, action):
        mover, rewards = self.agent_selection, dict(self.rewards)
        is_dead = self.terminations[mover] or self.truncations[mover]
        dicts = (
            self.rewards,
            self._cumulative_rewards,
            self.terminations,
            self.truncations,
            self.infos,
        )
        entries = [by_agent[mover] for by_agent in dicts]
        for agent, _ in self.dead:
            self.agents.remove(agent)
            for by_agent in dicts:
                del by_agent[agent]
        super().step(action)
        if is_dead:
            self.dead.append((mover, entries))
        for agent, entries in self.dead:
            self.agents.append(agent)
            for by_agent, entry in zip(dicts, entries, strict=True):
                by_agent[agent] = entry
        if is_dead:
            self.rewards.update(rewards)


class LeavesAtOnce:
    """AEC: finished agents are taken out of `agents` by the step that ends them."""

    apis, remark = ["AEC"], "before their dead step"

    def _deads_step_first(self):
        self.agents = [agent for agent in self.agents if not any(self.ending(agent))]

    def _clear_rewards(self):
        self.rewards = dict.fromkeys(self.agents, 0.0)


class KeepsKeys:
    """AEC: agents leave `agents`, but none of the dicts."""

    apis, remark = ["AEC"], None

    def _was_dead_step(self, action):
        agent = self.agent_selection
        dicts = self.terminations, self.truncations, self.infos, self._cumulative_rewards
        kept = [(by_agent, by_agent[agent]) for by_agent in dicts]
        super()._was_dead_step(action)
        self.rewards[agent] = 0.0
        for by_agent, entry in kept:
            by_agent[agent] = entry


class PaysByLast:
    apis, remark = ["AEC"], "only through last"

    def _accumulate_rewards(self):
        super()._accumulate_rewards()
        self._clear_rewards()


class PaysAgain:
    """AEC: a dead step keeps the others' `rewards`, and adds them to the totals again."""

    apis, remark = ["AEC"], "totals again"

    def _was_dead_step(self, action):
        rewards = dict(self.rewards)
        super()._was_dead_step(action)
        self.rewards = {agent: rewards[agent] for agent in self.agents}
        self._accumulate_rewards()


class OneBuffer:
    """AEC: all agents' observations are written into the same arrays."""

    apis, remark, buffer = ["AEC"], None, None

    def observe(self, agent):
        obs = super().observe(agent)
        if self.buffer is None:
            self.buffer = copy.deepcopy(obs)
        for key in obs if isinstance(obs, dict) else [...]:
            self.buffer[key][...] = obs[key]
        return self.buffer


class MasksByMethod:
    """To compare with a world whose infos hold the same masks."""

    apis, remark = list(WORLDS), "action_masks"

    def info(self, agent):
        return {k: v for k, v in super().info(agent).items() if k != "action_mask"}

    def mask(self):
        return [bool(legal) for legal in self.extra_info(self, None)["action_mask"]]

    def action_masks(self):
        return (
            self.mask() if is_aec(self) else {agent: self.mask() for agent in self.possible_agents}
        )


def observing(name, change):
    def observe(self, agent):
        obs = super(deviation, self).observe(agent)
        if isinstance(obs, dict):
            return {**obs, "observation": change(obs["observation"])}
        return map_leaves(change, obs)

    deviation = type(name, (), {"apis": list(WORLDS), "remark": None, "observe": observe})
    return deviation


ExtraAxis = observing("ExtraAxis", lambda obs: obs[None])
Lists = observing("Lists", np.ndarray.tolist)
Float64 = observing("Float64", lambda obs: obs.astype(np.float64))

ACCEPTED = [
    *(StillReports, NeverPrunes, EndsByAll, TupleFlags, NoInfos, NoneInfos, NoLastObservation),
    *(NoMetadata, NoDeadStep, LeavesAtOnce, KeepsKeys, PaysByLast, OneBuffer, MasksByMethod),
    *(PaysAgain, TextInfos, ExtraAxis, Lists, Float64),
]

Short = observing("Short", lambda obs: obs[:1])
SidesSwapped = observing("SidesSwapped", lambda obs: obs.swapaxes(0, 1))
Fractions = observing("Fractions", lambda obs: obs + 0.5)
