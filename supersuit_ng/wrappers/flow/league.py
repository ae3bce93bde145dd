"""The policies that play opponents: `League`, and who plays whom."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..._util.arguments import accepts, finite_number, signature_text
from ..._util.names import agent_type, check_known

Policy = Callable[[Any, Any], Any] | str


def _checked_member(policy: Any) -> Policy:
    if not callable(policy) and not (isinstance(policy, str) and policy == "random"):
        error = ValueError if isinstance(policy, str) else TypeError
        raise error(f"Opponents need a policy(observation, agent) or 'random', not {policy!r}")
    if callable(policy) and not accepts(policy, 2):
        raise TypeError(
            f"an opponent is called as policy(observation, agent), and returns one action, but "
            f"{signature_text(policy)} can't be"
        )
    return policy


class League:
    """Named policies that stand for one: in `Opponents`, one of them is drawn at each reset.

    The draw follows from the reset's seed. The last info of each learner has `"opponents": {key:
    name}`. In `single_agent`, the key is "others". A League that is given to `set_opponent` starts
    with the next episode.

    Args:
        policies: By name, each as `Opponents` takes it.
        weights: A dict by name or a list, of numbers that need not add up to 1; by default equal.

    >>> league = ss.League({"rock": lambda obs, agent: 0, "any": "random"}, weights=[1, 0])
    >>> env = pettingzoo.make("parallel", "classic/rps-v2", max_cycles=1)
    >>> env = ss.wrap(env, ss.Opponents({"player_1": league}))
    >>> _ = env.reset(seed=0)
    >>> env.step({"player_0": 1})[4]
    {'player_0': {'opponents': {'player_1': 'rock'}}}
    """

    def __init__(
        self,
        policies: Mapping[Any, Policy],
        weights: Mapping[Any, float] | Sequence[float] | None = None,
    ) -> None:
        if not isinstance(policies, Mapping):
            raise TypeError(f"League takes a dict of policies by name, not {policies!r}")
        self.policies = {name: _checked_member(policy) for name, policy in policies.items()}
        if isinstance(weights, Mapping):
            if weights.keys() != policies.keys():
                raise ValueError(f"League's weights name {list(weights)}, not {list(policies)}")
            weights = [weights[name] for name in policies]
        given = [1] * len(policies) if weights is None else weights
        self.weights = [finite_number("each of League's weights", weight, 0) for weight in given]
        if len(self.weights) != len(policies) or not sum(self.weights):
            raise ValueError(
                f"League needs one or more policies, and for each a weight, not all of them 0; "
                f"it got {list(policies)} and {self.weights}"
            )

    def draw(self, rng: np.random.Generator) -> Hashable:
        """The name of one policy."""
        chances = np.divide(self.weights, sum(self.weights))
        return list(self.policies)[rng.choice(len(chances), p=chances)]


def checked_policy(policy: Any) -> Policy | League:
    """A policy or a league, if it is one."""
    return policy if isinstance(policy, League) else _checked_member(policy)


OTHERS = "others"
"""The key of `single_agent`'s one policy for all other seats."""


class Assignment:
    """Which policy plays which agent. An agent's own key wins, then a tuple, then its type."""

    def __init__(
        self, policies: Mapping[Any, Policy | League], agents: Iterable[Hashable] | None
    ) -> None:
        self._agents = None if agents is None else dict.fromkeys(agents)
        self._given: dict[Any, Policy | League] = {}
        self._team_of: dict[Any, Hashable] = {}
        self._playing: dict[Any, Policy] = {}
        self.drawn: dict[Any, Hashable] = {}
        """For each key with a league, the name of the member that plays this episode."""
        for key, policy in policies.items():
            self.assign(key, policy)

    def members(self, key: Hashable) -> list[Hashable]:
        """The agents that a key stands for, as far as they are known."""
        agents = self._agents
        if agents is None or key in agents:
            return [key]
        named = list(key) if isinstance(key, tuple) else [a for a in agents if agent_type(a) == key]
        check_known("Opponents", named or [key], agents)
        return named

    def assign(self, key: Hashable, policy: Policy | League) -> None:
        """A policy plays from the next move on, and a league from the next episode."""
        if isinstance(key, tuple) and key not in (self._agents or ()):
            for agent in key if self._agents else ():  # Or the tuple may well be an agent's id.
                if self._team_of.get(agent, key) != key:
                    raise ValueError(f"Opponents has {agent!r} in {self._team_of[agent]} and {key}")
            self._team_of |= dict.fromkeys(key, key)
        self._given[key] = policy
        if not isinstance(policy, League):
            self._playing[key] = policy
            self.drawn.pop(key, None)

    def check_reaches_someone(self, key: Hashable) -> None:
        """Refuse a tuple or a type whose members all have a key that counts before it."""
        if key == OTHERS or self._agents is None or key in self._agents:
            return
        winners = {self.key_of(agent) for agent in self.members(key)}
        if all(
            w in self._agents or (isinstance(w, tuple) and not isinstance(key, tuple))
            for w in winners
        ):
            raise ValueError(
                f"{key!r} would play nobody: its agents have the keys {sorted(winners, key=str)}, "
                "which count first. Set the opponents of those"
            )

    def start_episode(self, rng: np.random.Generator) -> None:
        """Draw a member of each league."""
        for key, policy in self._given.items():
            if isinstance(policy, League):
                self.drawn[key] = policy.draw(rng)
                self._playing[key] = policy.policies[self.drawn[key]]

    def key_of(self, agent: Hashable, in_play: bool = False) -> Hashable | None:
        """The key for an agent. `in_play` passes over leagues that have yet to start."""
        keys = self._playing if in_play else self._given
        if agent in keys:
            return agent
        if agent in self._team_of and self._team_of[agent] in keys:
            return self._team_of[agent]
        kind = agent_type(agent)
        return kind if kind in keys and kind not in (self._agents or ()) else None

    def policies(self) -> list[Policy]:
        """All that play now, or may be drawn."""
        leagues = (given for given in self._given.values() if isinstance(given, League))
        return [*self._playing.values(), *(p for own in leagues for p in own.policies.values())]

    def replace_policies(self, copies: Mapping[int, Any]) -> None:
        """Swap policies, which are given by their `id`, without touching the user's leagues."""

        def replaced(policy: Any) -> Any:
            if not isinstance(policy, League):
                return copies.get(id(policy), policy)
            league = copy.copy(policy)
            league.policies = {name: replaced(p) for name, p in policy.policies.items()}
            return league

        self._given = {key: replaced(policy) for key, policy in self._given.items()}
        self._playing = {key: replaced(policy) for key, policy in self._playing.items()}

    def policy_of(self, key: Hashable) -> Policy:
        """What plays for that key now."""
        return self._playing[key]
