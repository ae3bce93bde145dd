from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, masked, scrambled
from tests.helpers import both_apis, require
from tests.trainers.worlds import info_mask

pytestmark = pytest.mark.pinned_trainer


@pytest.fixture(autouse=True)
def rllib():
    return require("ray.rllib")


def episode(env):
    """Each step's result, playing the first legal action, until RLlib would stop."""
    steps = [(env.reset(seed=0)[0], {}, {}, {}, {})]
    while not (steps[-1][2].get("__all__") or steps[-1][3].get("__all__")):
        observations, _, terminations, truncations, _ = steps[-1]
        assert all(obs in env.get_observation_space(a) for a, obs in observations.items())
        movers = [a for a in observations if not terminations.get(a) and not truncations.get(a)]
        steps.append(env.step(dict.fromkeys(movers, np.array(0))))
    return steps


def returns(steps):
    return {agent: sum(step[1].get(agent, 0) for step in steps) for agent in (A, B)}


@both_apis
@pytest.mark.parametrize(
    ("deaths", "ending"), [({B: 3}, (False, True)), ({B: 1}, (False, True)), ({A: 3, B: 1}, (1, 0))]
)
def test_the_episode_ends_with_the_last_agent(api, deaths, ending):
    steps = episode(ss.to_rllib(WORLDS[api](deaths=deaths, length=3)))
    assert (steps[-1][2]["__all__"], steps[-1][3]["__all__"]) == ending
    assert returns(steps) == {A: 3, B: deaths[B]}


@both_apis
@pytest.mark.parametrize("script", [{"joins": {B: 2}}, {"joins": {B: 3}}])
def test_a_reward_from_before_the_first_action_comes_after_it(api, script):
    steps = episode(ss.to_rllib(WORLDS[api](length=3, **script)))
    first = next(step for step in steps if B in step[0])
    assert (B in first[1], first[3][B]) == (False, False)
    assert returns(steps) == {A: 3, B: 4 - script["joins"][B]}


@both_apis
@pytest.mark.parametrize("place", ["info", "observation"])
def test_masks_are_where_rllibs_module_reads_them(api, place):
    make = partial(WORLDS[api], act_space=Discrete(4), show=scrambled, length=2)
    world = make(info=info_mask) if place == "info" else make(masked(4))
    obs = episode(ss.to_rllib(world))[0][0][A]
    assert obs["action_mask"].tolist() == ([0, 1, 1, 1] if place == "info" else [1, 0, 1, 1])
    assert obs["observations"].shape == (1,)


def test_rllibs_masking_module_plays_only_legal_moves(ray):
    module = require("ray.rllib.examples.rl_modules.classes.action_masking_rlm")
    spec = require("ray.rllib.core.rl_module.rl_module").RLModuleSpec

    class Strict(WORLDS["Parallel"]):
        def step(self, actions):
            assert self.t % 4 not in actions.values()
            return super().step(actions)

    make = partial(Strict, None, Discrete(4), info=info_mask, length=5, deaths={B: 5})
    require("ray.tune").register_env("strict", lambda _: ss.to_rllib(make()))
    config = require("ray.rllib.algorithms.ppo").PPOConfig()
    config.environment("strict", disable_env_checking=True).env_runners(num_env_runners=0)
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    config.training(train_batch_size_per_learner=50, minibatch_size=50, num_epochs=1)
    config.rl_module(rl_module_spec=spec(module_class=module.ActionMaskingTorchRLModule))
    algorithm = config.build_algo()
    assert algorithm.train()["env_runners"]["episode_return_mean"] == 10
    algorithm.stop()


def test_statistics_must_be_frozen():
    env = ss.wrap(WORLDS["Parallel"](length=1), ss.NormalizeObservation())
    with pytest.raises(ValueError, match=r"NormalizeObservation.*ss.freeze"):
        ss.to_rllib(env)
    ss.rollout(env)
    ss.freeze(env)
    assert returns(episode(ss.to_rllib(env))) == {A: 1, B: 1}


@both_apis
def test_a_reward_that_is_not_finite_is_refused(api):
    with pytest.raises(ValueError, match=r"agent '\w+' got the reward nan"):
        episode(ss.to_rllib(WORLDS[api](pay=np.nan)))


def test_a_late_reward_needs_black_death():
    class Bonus(WORLDS["Parallel"]):
        def step(self, actions):
            observations, rewards, *rest = super().step(actions)
            return observations, rewards | {B: 1.0}, *rest

    with pytest.raises(ValueError, match="BlackDeath"):
        episode(ss.to_rllib(Bonus(deaths={B: 1}, length=3)))
    kept = ss.wrap(Bonus(deaths={B: 1}, length=3), ss.BlackDeath())
    assert returns(episode(ss.to_rllib(kept))) == {A: 3, B: 3}


@both_apis
def test_the_episode_goes_on_if_the_last_agent_leaves_as_a_new_one_joins(api):
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

    env = ss.to_rllib(WORLDS[api](deaths={A: 2}, joins={B: 2}, length=5))
    observations, infos = env.reset(seed=0)
    recorded = MultiAgentEpisode(agent_to_module_mapping_fn=lambda *_: "shared")
    recorded.add_env_reset(observations=observations, infos=infos)
    while not recorded.is_done:
        actions = dict.fromkeys(recorded.get_agents_to_act(), 0)
        observations, rewards, terminations, truncations, infos = env.step(actions)
        flags = {"terminateds": terminations, "truncateds": truncations}
        recorded.add_env_step(observations, actions, rewards, infos, **flags)
    assert {a: own.get_return() for a, own in recorded.agent_episodes.items()} == {A: 2, B: 4}


@both_apis
@pytest.mark.parametrize(("last", "shown"), [([0, 1, 1], [0, 1, 1]), ([0, 0, 0], [1, 1, 1])])
def test_a_truncation_has_the_last_mask_if_that_allows_anything(api, last, shown):
    def info(world, agent):
        return {"action_mask": np.int8(last if world.t else [1, 1, 0])}

    observations = episode(ss.to_rllib(WORLDS[api](None, Discrete(3), length=1, info=info)))[-1][0]
    assert [obs["action_mask"].tolist() for obs in observations.values()] == [shown] * 2
