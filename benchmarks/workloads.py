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
        self.horizon = horizon
        self.busy_us = busy_us
        self.np_random = np.random.default_rng(0)

    def observation_space(self, agent):
        return self._obs_space

    def action_space(self, agent):
        return self._act_space

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        self.t = 0
        return dict(self._frames), {a: {} for a in self.agents}

    def step(self, actions):
        if self.busy_us:
            until = time.process_time() + self.busy_us * 1e-6
            while time.process_time() < until:
                pass
        self.t += 1
        agents = self.agents
        over = self.t >= self.horizon
        if over:
            self.agents = []
        return (
            dict(self._frames),
            dict.fromkeys(agents, 1.5),
            dict.fromkeys(agents, False),
            dict.fromkeys(agents, over),
            {a: {} for a in agents},
        )


class Attrition(Idle):
    """An idle env in which the last agent dies on every fifth step."""

    def step(self, actions):
        observations, rewards, terminations, *rest = super().step(actions)
        if self.agents and self.t % 5 == 0:
            terminations[self.agents[-1]] = True
            self.agents = self.agents[:-1]
        return {agent: observations[agent] for agent in rewards}, rewards, terminations, *rest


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


class HandNormalised:
    """The limit for `NormalizeObservation` + `NormalizeReward`: all agents as one array."""

    def __init__(self, env, shared):
        self.env = env
        self.shared = shared
        self.action_space = env.action_space
        self.count = 0
        self.mean = 0.0
        self.var = 0.0
        self.returns = self.return_mean = self.return_var = 0.0

    agents = property(lambda self: self.env.agents)

    def reset(self, seed=None):
        return self.env.reset(seed=seed)

    def step(self, actions):
        obs, rewards, *rest = self.env.step(actions)
        x = np.array(list(obs.values()), np.float64)
        if not np.isfinite(x.sum()):
            raise ValueError("not finite")
        if self.shared:
            mean = x.mean(0)
            total = self.count + len(x)
            x -= mean
            gap = mean - self.mean
            share = len(x) / total
            var = np.einsum("i...,i...->...", x, x) / len(x)
            self.var = self.var * (1 - share) + var * share + gap * gap * share * (1 - share)
            self.mean = self.mean + gap * share
            self.count = total
            x += mean - self.mean
        else:
            self.count += 1
            gap = x - self.mean
            step = gap / self.count
            self.mean = self.mean + step
            self.var = (self.var + gap * step) * (1 - 1 / self.count)
            x -= self.mean
        x /= np.sqrt(self.var + 1e-8)
        paid = np.fromiter(rewards.values(), float)
        self.returns = self.returns * 0.99 + paid
        gap = self.returns - self.return_mean
        self.return_mean = self.return_mean + gap / self.count
        self.return_var = (self.return_var + gap * gap / self.count) * (1 - 1 / self.count)
        paid /= np.sqrt(self.return_var + 1e-8)
        return dict(zip(obs, x.astype(np.float32))), dict(zip(rewards, paid.tolist())), *rest


class HandSmallChain:
    """The limit for `small_chain` on `Idle`: all agents as one array."""

    def __init__(self, env):
        count = len(env.possible_agents)
        self.env = env
        self.action_space = env.action_space
        self.width = 32 + count
        self.frame = np.hstack([np.zeros((count, 32)), np.eye(count)]).astype(np.float32)
        self.stack = np.zeros((count, 4 * self.width), np.float32)
        self.low = np.zeros(32, np.float32)
        self.scale = np.ones(32, np.float32)

    agents = property(lambda self: self.env.agents)

    def reset(self, seed=None):
        return self.env.reset(seed=seed)

    def step(self, actions):
        obs, rewards, *rest = self.env.step(actions)
        self.frame[:, :32] = (np.array(list(obs.values())) - self.low) * self.scale
        self.stack = np.concatenate([self.stack[:, self.width :], self.frame], 1)
        clipped = {agent: min(max(reward, -1.0), 1.0) for agent, reward in rewards.items()}
        return dict(zip(obs, self.stack.copy())), clipped, *rest


def bare_loop(envs):
    """The limit for a vector step in process: step endless envs and stack, with no checks."""
    agents = envs[0].possible_agents
    actions = np.zeros((len(envs), len(agents)), np.int64)
    for env in envs:
        env.reset(seed=0)

    def step():
        results = [env.step(dict(zip(agents, row))) for env, row in zip(envs, actions)]
        return [np.array([list(result[k].values()) for result in results]) for k in range(4)]

    return step


def envs_alone(envs):
    """Only the calls that a vector env in "NextStep" mode makes on Gymnasium envs."""
    over = [True] * len(envs)
    action = np.int64(0)

    def step():
        for i, env in enumerate(envs):
            if over[i]:
                env.reset()
            over[i] = not over[i] and any(env.step(action)[2:4])

    return step


def masked_stepper(env):
    """Return a function that makes one random legal move of a board game."""
    rng = np.random.default_rng(0)
    env.reset(seed=0)

    def step():
        if not env.agents:
            env.reset()
        obs, _, terminated, truncated, _ = env.last()
        if terminated or truncated:
            return env.step(None)
        legal = obs["action_mask"].nonzero()[0]
        env.step(int(legal[int(rng.random() * len(legal))]))

    return step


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


def race(steppers, seconds=0.25, rounds=5, clock=time.process_time, calls_at_once=5):
    """Microseconds a call for each named function: interleaved rounds, best of each."""
    best = dict.fromkeys(steppers, float("inf"))
    for _ in range(rounds):
        for name, step in steppers.items():
            calls = 0
            start = clock()
            while clock() - start < seconds:
                for _ in range(calls_at_once):
                    step()
                calls += calls_at_once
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
