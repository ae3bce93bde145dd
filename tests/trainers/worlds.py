"""Envs for comparing an adapter with a trainer's own vector env."""

from functools import partial

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from pettingzoo import ParallelEnv

from tests.envs import A, B, C, ParallelWorld, masked, scrambled
from tests.helpers import require


class Quiet(ParallelWorld):
    """Its infos hold only what it is told to give, and it is paid by the actions."""

    def __init__(self, *spaces, **settings):
        super().__init__(
            *spaces, **{"agents": (A, B, C), "show": scrambled, "length": 4} | settings
        )

    def info(self, agent):
        return self.extra_info(self, agent) if self.extra_info else {}

    def step(self, actions):
        self.actions = actions
        return super().step(actions)

    def reward(self, agent):
        action = self.actions.get(agent, 0)
        parts = action.values() if isinstance(action, dict) else [action]
        return float(sum(np.sum(part) for part in parts))


def info_mask(world, agent):
    return {"action_mask": (np.arange(4) != world.t % 4).astype(np.int8)}


WORLDS = {
    "plain": Quiet,
    "a death": partial(Quiet, deaths={B: 2}),
    "all die": partial(Quiet, deaths={A: 1, B: 3, C: 3}),
    "teams": partial(Quiet, {A: Box(0, 1, (2, 3)), B: Box(0, 1, (4,)), C: Box(0, 1, (4,))}),
    "box actions": partial(Quiet, None, Box(-1, 1, (2,)), deaths={C: 1}),
    "multi-discrete actions": partial(Quiet, None, MultiDiscrete([2, 3])),
    "discrete observations": partial(Quiet, Discrete(7)),
    "equal choices": partial(Quiet, MultiDiscrete([3, 3])),
    "unequal choices": partial(Quiet, MultiDiscrete([2, 3])),
    "nested": partial(Quiet, Dict(seen=Box(0, 255, (2, 2), np.uint8), heard=Box(0, 1, (3,)))),
    "numeric infos": partial(Quiet, info=lambda world, _: {"t": world.t / 2}, deaths={B: 2}),
    "masks in infos": partial(Quiet, None, Discrete(4), info=info_mask, deaths={B: 2}),
    "masks in observations": partial(Quiet, masked(4), Discrete(4), deaths={B: 2}),
    "binary": partial(Quiet, MultiBinary(3), MultiBinary(2)),
}


def of_lengths(make, *lengths):
    """Factories of envs whose episodes end at different times."""
    return [partial(make, length=length) for length in lengths]


START, ENDLESS, LAST = np.eye(3, dtype=np.float32)
GAMMA = 0.5


class KnownValues(ParallelEnv):
    """With a discount of 0.5, `LAST` is worth 1 and `ENDLESS` is worth 2, whatever anyone does.

    "dies" sees `LAST`, is paid 1 and is terminated, still seeing it. "lives" pays 5 to get from
    `START` to `ENDLESS`, and is then paid 1 a step until it is truncated. It gets -3 in all.
    """

    metadata = {"name": "known_values"}
    possible_agents = ["dies", "lives"]
    render_mode = None
    spaces = Box(0, 1, (3,)), Discrete(2)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        return {"dies": LAST.copy(), "lives": START.copy()}, {"dies": {}, "lives": {}}

    def step(self, actions):
        self.t += 1
        paid = -5.0 if self.t == 1 else 1.0
        results = {
            "dies": (LAST.copy(), 1.0, True, False, {"is_success": True}),
            "lives": (ENDLESS.copy(), paid, False, self.t == 3, {"is_success": 0}),
        }
        acted, self.agents = self.agents, ["lives"] * (self.t < 3)
        return tuple({agent: results[agent][part] for agent in acted} for part in range(5))


def skrl_agent(env, **settings):
    instantiators = require("skrl.utils.model_instantiators.torch")
    ippo = require("skrl.multi_agents.torch.ippo")
    memory = require("skrl.memories.torch").RandomMemory
    agents = env.possible_agents
    spaces = {
        "observation_space": env.observation_space(agents[0]),
        "action_space": env.action_space(agents[0]),
    }
    network = [{"name": "net", "layers": [16], "activations": "tanh", "input": "OBSERVATIONS"}]
    models = {
        agent: {
            "policy": instantiators.categorical_model(**spaces, network=network, output="ACTIONS"),
            "value": instantiators.deterministic_model(**spaces, network=network, output="ONE"),
        }
        for agent in agents
    }
    no_files = require("skrl.multi_agents.torch").ExperimentCfg(
        write_interval=0, checkpoint_interval=0
    )
    settings.setdefault("experiment", no_files)
    for name in ("observation", "state", "value"):  # skrl 2.1 refuses its defaults for these.
        settings[f"{name}_preprocessor_kwargs"] = {agent: {} for agent in agents}
    return ippo.IPPO(
        possible_agents=agents,
        models=models,
        memories={agent: memory(memory_size=12, num_envs=env.num_envs) for agent in agents},
        observation_spaces=env.observation_spaces,
        state_spaces=env.state_spaces,
        action_spaces=env.action_spaces,
        cfg=ippo.IPPO_CFG(
            learning_rate_scheduler_kwargs={agent: {} for agent in agents}, **settings
        ),
    )
