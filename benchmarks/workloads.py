"""The workloads that the speed targets are stated on. `ss` is SuperSuit or supersuit_ng."""

import time

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import wrappers as ports


class Idle(ParallelEnv):
    """A Parallel env that does no work, so a timing shows only what is wrapped round it."""

    metadata = {"name": "idle", "render_modes": []}
    render_mode = None

    def __init__(self, n_agents=8, shape=(32,), dtype=np.float32, horizon=10**9, busy_us=0):
        self.possible_agents = [f"agent_{i}" for i in range(n_agents)]
        high = 255 if dtype == np.uint8 else 1
        self._obs_space = spaces.Box(0, high, shape, dtype)
        self._act_space = spaces.Discrete(5)
        self._obs_space.seed(0)
        self._frames = {a: self._obs_space.sample() for a in self.possible_agents}
        self.horizon, self.busy_us = horizon, busy_us
        self.np_random = np.random.default_rng(0)

    def observation_space(self, agent):
        return self._obs_space

    def action_space(self, agent):
        return self._act_space

    def reset(self, seed=None, options=None):
        self.agents, self.t = self.possible_agents[:], 0
        return dict(self._frames), {a: {} for a in self.agents}

    def step(self, actions):
        if self.busy_us:
            until = time.process_time() + self.busy_us * 1e-6
            while time.process_time() < until:
                pass
        self.t += 1
        agents, over = self.agents, self.t >= self.horizon
        if over:
            self.agents = []
        return (
            dict(self._frames),
            dict.fromkeys(agents, 1.5),
            dict.fromkeys(agents, False),
            dict.fromkeys(agents, over),
            {a: {} for a in agents},
        )


def small_chain(ss, env):
    env = ss.pad_action_space_v0(ss.pad_observations_v0(env))
    env = ss.agent_indicator_v0(ss.normalize_obs_v0(env))
    return ss.clip_reward_v0(ss.frame_stack_v1(env, 4))


def small_chain_ports(env):
    """The same chain from PettingZoo's own wrappers."""
    suffix = "ParallelV1" if isinstance(env, ParallelEnv) else "V1"
    for name in ("PadObservations", "PadActionSpace", "RescaleObservation", "AgentIndicator"):
        env = getattr(ports, name + suffix)(env)
    return getattr(ports, "ClipReward" + suffix)(ports.FrameStackV3(env, 4))


def atari_chain(ss, env):
    env = ss.frame_skip_v0(ss.max_observation_v0(env, 2), 4)
    env = ss.resize_v1(ss.color_reduction_v0(env, "full"), 84, 84)
    return ss.frame_stack_v1(env, 4)


def tutorial_chain(ss, env):
    return ss.frame_stack_v1(ss.resize_v1(ss.color_reduction_v0(env, "B"), 84, 84), 3)


def parallel_stepper(env):
    """Return a function that takes one step with fixed actions, resetting when needed."""
    env.reset(seed=0)
    for agent in env.agents:
        env.action_space(agent).seed(0)
    actions = {a: env.action_space(a).sample() for a in env.agents}

    def step():
        if not env.agents:
            env.reset()
        env.step({a: actions[a] for a in env.agents})

    return step


def aec_stepper(env):
    """Return a function that takes one turn of an endless env: `parallel_to_aec(Idle())`."""
    env.reset(seed=0)

    def step():
        env.last()
        env.step(1)

    return step


def race(steppers, seconds=0.25, rounds=5, clock=time.process_time):
    """Microseconds a call for each named function: interleaved rounds, best of each."""
    best = dict.fromkeys(steppers, float("inf"))
    for _ in range(rounds):
        for name, step in steppers.items():
            calls, start = 0, clock()
            while clock() - start < seconds:
                for _ in range(5):
                    step()
                calls += 5
            best[name] = min(best[name], (clock() - start) / calls * 1e6)
    return best


def report(workload, times, peer, target=None, ours="ours"):
    """Print one row: both times, how many times faster we are, and whether that is enough."""
    ratio = times[peer] / times[ours]
    verdict = (
        "" if target is None else f"target {target:.3g}: {'met' if ratio >= target else 'MISSED'}"
    )
    print(
        f"{workload:44} {times[ours]:8.1f} us | {peer:10} {times[peer]:8.1f} us | "
        f"{ratio:6.2f}x  {verdict}",
        flush=True,
    )
