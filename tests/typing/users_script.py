"""Typed code as a user writes it. `.ci/run` has mypy check it, with the examples.

Each `type: ignore` marks a mistake that mypy must find: one that is not needed is an error too.
"""

import numpy as np
from gymnasium.spaces import Space
from mpe2 import simple_tag_v4
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

import supersuit_ng as ss


class Envy(ss.JointModifier):
    def rewards(self, rewards: dict[str, float]) -> dict[str, float]:
        best = max(rewards.values())
        return {agent: reward - best for agent, reward in rewards.items()}


class PayHunters(ss.Modifier):
    def reward(self, reward: float) -> float:
        return reward + self.agent.startswith("adversary")


def stay(obs: NDArray[np.float32], agent: str) -> int:
    return 0


def make_env() -> ParallelEnv:
    opponents: dict[str, str] = {"agent": "random"}
    steps = [ss.TimeLimit(9), ss.Opponents(opponents), Envy(), PayHunters(), ss.FrameStack(2)]
    return ss.wrap(simple_tag_v4.parallel_env(), [ss.streamline, ss.Flatten()], steps)


def train() -> dict[str, NDArray[np.float64]]:
    groups: dict[str, list[str]] = {"hunters": ["adversary_0", "adversary_1", "adversary_2"]}
    venv = ss.wrap(ss.vectorize(make_env, 4, groups=groups), ss.NormalizeObservation())
    agents: list[str] = venv.possible_agents
    weights: dict[str, float] = {"still": 1.0}
    venv.call("set_opponent", "agent", ss.League({"still": stay}, weights))
    venv.reset(seed=0)
    actions: dict[str, NDArray[np.int64]] = {"hunters": np.zeros((4, len(agents)), np.int64)}
    alive: dict[str, NDArray[np.bool_]] = venv.step(actions)[4].alive
    print(alive)
    return ss.rollout(venv, num_episodes=4).raw_returns


def deploy(spaces: dict[str, Space], obs: dict[str, NDArray[np.float32]]) -> dict[str, int]:
    preprocessor = ss.Preprocessor("wrappers.npz", spaces, spaces)
    return preprocessor.act(dict.fromkeys(preprocessor.reset(obs), 0))


def mistakes() -> None:
    ss.vectorize(make_env, 4, 2, on_failure="restrat")  # type: ignore[arg-type]
    ss.vectorize(make_env, 4, autoreset="samestep")  # type: ignore[arg-type]
    ss.vectorize_turns(make_env, 4, 2, backend="rey")  # type: ignore[arg-type]
    ss.FrameStack("4")  # type: ignore[arg-type]
    ss.vectorize(make_env, 4).reset()[1].alife  # type: ignore[attr-defined]  # noqa: B018
