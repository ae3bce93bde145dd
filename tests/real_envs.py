"""PettingZoo's envs that create agents, and the ecosystem's own tests."""

import importlib

import gymnasium
from gymnasium.utils.env_checker import check_env
from pettingzoo import AECEnv
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

import supersuit_ng as ss
from tests.helpers import play

GENERATED = {
    "env_v0": ("env", ""),
    "env_cust_agentid_v0": ("env", ""),
    "env_action_mask_obs_v0": ("env", "mask"),
    "env_action_mask_info_v0": ("env", "info_mask"),
    "parallel_v0": ("parallel_env", ""),
    "parallel_cust_agentid_v0": ("parallel_env", ""),
}


def generated(name):
    module = importlib.import_module(f"pettingzoo.test.example_envs.generated_agents_{name}")
    env = getattr(module, GENERATED[name][0])()
    env.unwrapped.max_cycles = 12
    return env


def run_ecosystem_tests(make, cycles, seeded=True):
    env = make()
    if isinstance(env, gymnasium.Env):
        play(env, limit=5)
        ss.freeze(env)  # It replays a seed on one env, which would have learned in between.
        check_env(env, skip_render_check=True)
    elif isinstance(env, AECEnv):
        api_test(env, cycles)
        if seeded:
            seed_test(make, cycles)
    else:
        parallel_api_test(env, cycles)
        if seeded:
            parallel_seed_test(make, cycles)
