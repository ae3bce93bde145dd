"""A streamlined env and its stock self, played side by side with good moves and bad."""

import copy
import logging
import pickle
from collections import Counter
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Box, Discrete
from mpe2 import simple_spread_v4
from mpe2.all_modules import mpe_environments
from pettingzoo import AECEnv
from pettingzoo.utils import wrappers
from pettingzoo.utils.conversions import aec_to_parallel, parallel_to_aec

import supersuit_ng as ss
from supersuit_ng.spaces.masks import find_mask, random_action
from supersuit_ng.wrappers.layers import layers
from tests.envs import A, AECWorld, B, ParallelWorld, masked, scrambled
from tests.helpers import assert_same, play

tictactoe = partial(pettingzoo.make, "aec", "classic/tictactoe-v3")


def real_envs():
    for api, registry in (
        ("aec", pettingzoo.aec_registry),
        ("parallel", pettingzoo.parallel_registry),
    ):
        for name in registry:
            if not name.startswith(("mpe", "atari")):  # Atari's ROMs are in no package.
                short = {"max_cycles": 6} if name.startswith(("butterfly", "sisl")) else {}
                yield pytest.param(partial(pettingzoo.make, api, name, **short), id=f"{api} {name}")
    for name, module in mpe_environments.items():
        for make, continuous in ((module.env, True), (module.parallel_env, False)):
            settings = {"max_cycles": 4, "continuous_actions": continuous}
            yield pytest.param(partial(make, **settings), id=f"{name} {continuous}")
    yield pytest.param(
        partial(simple_spread_v4.parallel_env, continuous_actions=True), id="clipped"
    )


def in_info(world, agent):
    return {"action_mask": np.array([1, 0, 1], np.int8)}


def unusual_stacks():
    illegal = partial(wrappers.TerminateIllegalWrapper, illegal_reward=-7)
    order, bounds = wrappers.OrderEnforcingWrapper, wrappers.AssertOutOfBoundsWrapper
    world = partial(AECWorld, masked(3), Discrete(3), show=scrambled, length=6, deaths={B: 3})
    for name, make in {
        "only masks": lambda: illegal(world()),
        "only order": lambda: order(order(world())),
        "order inside": lambda: illegal(bounds(order(world()))),
        "masks in infos": lambda: order(illegal(AECWorld(None, Discrete(3), info=in_info))),
        "no masks": lambda: order(illegal(AECWorld())),
        "a start": lambda: bounds(AECWorld(None, Discrete(3, start=-1), length=5)),
        "round ours": lambda: order(bounds(ss.wrap(world(), ss.FrameStack(2)))),
        "bare parallel": lambda: aec_to_parallel(world()),
        "parallel with masks": lambda: aec_to_parallel(order(bounds(illegal(world())))),
    }.items():
        yield pytest.param(make, id=name)


class Pair:
    """Does everything to both envs, and demands the same results, errors and warnings."""

    def __init__(self, make, caplog):
        self.stock, self.fast, self.caplog = make(), ss.streamline(make()), caplog
        self.errors = 0

    def __call__(self, function):
        outcomes = []
        for env in (self.stock, self.fast):
            self.caplog.clear()
            try:
                outcome = copy.deepcopy(function(env))
            except Exception as error:
                outcome, self.errors = type(error).__name__, self.errors + 1
            outcomes.append((outcome, self.caplog.messages))
        assert_same(*outcomes)
        return outcomes[0][0]


def some_action(space, mask, rng, mischief):
    action = random_action(space, mask, rng)
    if rng.random() >= mischief:
        return int(action) if isinstance(space, Discrete) and rng.random() < 0.5 else action
    if isinstance(space, Box):
        bad = [action + 9, action * np.nan, action.tolist(), action.astype(float), action[:0]]
    else:
        any_move = random_action(space, None, rng)
        bad = [any_move, any_move, any_move, space.n + 1, -2, 0.5, np.array(action), np.uint8(1)]
    return [*bad, None][rng.integers(len(bad) + 1)]


def fields(env):
    names = "agents", "rewards", "_cumulative_rewards", "terminations", "truncations", "infos"
    return [getattr(env, name) for name in (*names, "agent_selection", "num_agents")]


def play_turns(both, rng, mischief):
    for _ in range(40):
        both(fields)
        if not both.stock.agents:
            return both(lambda env: env.step(None))
        obs, _, terminated, truncated, info = both(lambda env: env.last())
        agent = both.stock.agent_selection
        action = some_action(both.stock.action_space(agent), find_mask(obs, info), rng, mischief)
        action = None if (terminated or truncated) and rng.random() >= mischief else action
        both(lambda env, action=action: env.step(copy.deepcopy(action)))  # mpe2 writes into it.


def play_together(both, rng, mischief):
    for _ in range(10):
        if not both(lambda env: env.agents):
            return
        actions = {
            agent: some_action(both.stock.action_space(agent), None, rng, mischief / 2)
            for agent in both.stock.agents
        }
        both(lambda env, actions=actions: env.step(copy.deepcopy(actions)))


@pytest.mark.sampled(4)
@pytest.mark.parametrize("make", [*real_envs(), *unusual_stacks()])
@pytest.mark.filterwarnings("ignore")
def test_it_plays_as_the_stock_env_does(make, caplog):
    caplog.set_level(logging.WARNING)
    both, rng = Pair(make, caplog), np.random.default_rng(0)
    assert type(both.fast).__module__.startswith("supersuit_ng")
    both(lambda env: (str(env), env.metadata, env.possible_agents, env.render_mode))
    if not isinstance(both.stock.unwrapped, AECWorld):
        for early in (
            "step(0)",
            "step({})",
            "agents",
            "state()",
            "render()",
            "last()",
            "agent_iter()",
        ):
            both(lambda env, early=early: eval(f"env.{early}"))
        assert both.errors >= 14
    for seed, mischief in enumerate([0, 0.3, 0.1]):
        both(lambda env, seed=seed: env.reset(seed=seed))
        both(lambda env: env.state())
        (play_turns if isinstance(both.stock, AECEnv) else play_together)(both, rng, mischief)
    both(lambda env: env.close())


def test_frames_are_the_same(caplog):
    both = Pair(partial(tictactoe, render_mode="rgb_array"), caplog)
    both(lambda env: (env.reset(), env.step(4)))
    assert both(lambda env: env.render()).ndim == 3


def test_a_turn_without_a_step_is_refused(caplog):
    both = Pair(tictactoe, caplog)
    both(lambda env: env.reset())
    assert (
        both(lambda env: [(a, env.step(i)) for i, a in enumerate(env.agent_iter(3))])[2][0]
        == "player_1"
    )
    assert both(lambda env: list(env.agent_iter(3))) == "AssertionError"


def test_each_observation_is_computed_once():
    env = ss.streamline(aec_to_parallel(wrappers.OrderEnforcingWrapper(AECWorld(length=5))))
    play(env)
    assert env.unwrapped.looks == 2 * 6


def test_no_stock_layer_is_called_in_good_play(monkeypatch):
    calls = Counter()
    env = ss.wrap(tictactoe(), ss.streamline)
    env.reset()
    for name in ("step", "observe", "__getattr__"):
        monkeypatch.setattr(
            wrappers.OrderEnforcingWrapper, name, lambda *_, n=name: calls.update([n])
        )
    assert len(play(env)) == 2 and not calls


def test_only_stock_outer_layers_are_replaced():
    class Mine(wrappers.OrderEnforcingWrapper):
        pass

    inner = Mine(tictactoe())
    env = ss.streamline(wrappers.AssertOutOfBoundsWrapper(inner))
    assert list(layers(env))[1:] == list(layers(inner))
    patched = tictactoe()
    patched.step = print
    for other in (inner, patched, env, AECWorld(), gymnasium.make("CartPole-v1")):
        assert ss.streamline(other) is other
    with pytest.raises(TypeError, match="expected a PettingZoo"):
        ss.streamline(tictactoe)


def test_an_env_in_mid_game_carries_on_with_its_attributes():
    stock = tictactoe()
    stock.reset()
    stock.step(4), stock.step(4)
    stock.level = 2
    env = ss.streamline(stock)
    for _ in env.agent_iter():
        env.step(None)
    assert (env.agents, env.level, env.board) == ([], 2, stock.unwrapped.board)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_is_its_own_game(clone):
    env = ss.streamline(aec_to_parallel(wrappers.AssertOutOfBoundsWrapper(AECWorld())))
    env.reset()
    twin = clone(env)
    assert twin.step({A: 0, B: 0})[0][A] == 2 and env.unwrapped.t == 0


def test_checkpoints_and_random_streams_do_not_notice_it():
    steps = ss.ObservationNoise(0.1), ss.NormalizeObservation()
    fast = ss.wrap(simple_spread_v4.parallel_env(), ss.streamline, *steps)
    stock = ss.wrap(simple_spread_v4.parallel_env(), *steps)
    assert_same(play(fast), play(stock))
    ss.load_state_dict(fast, ss.state_dict(stock))


def test_attributes_are_set_on_the_bare_env():
    venv = ss.vectorize(ss.streamline(simple_spread_v4.parallel_env()), 2)
    venv.set_attr("max_cycles", 3)
    assert ss.rollout(venv, num_episodes=2).lengths.tolist() == [3, 3]


@pytest.mark.parametrize("make", [tictactoe, simple_spread_v4.parallel_env])
def test_the_checker_passes_it(make):
    report = ss.testing.check_env(lambda: ss.wrap(make(), ss.streamline, ss.FrameStack(2)))
    assert report.ok and "streamlined" in str(report)


@pytest.mark.parametrize("step", [ss.streamline, ss.ClipReward(), ss.TimeLimit(9)], ids=range(3))
@pytest.mark.parametrize(("most", "expected"), [(1e1, 10), (2.5, 3), (np.inf, 20)])
def test_agent_iter_takes_floats(step, most, expected):
    env = ss.wrap(parallel_to_aec(ParallelWorld(length=9)), step)
    env.reset()
    turns = [env.step(None if any(env.last()[2:4]) else 0) for _ in env.agent_iter(most)]
    assert len(turns) == expected


def test_pettingzoos_conversions_undo_each_other_through_a_streamlined_env():
    turns = AECWorld()
    assert parallel_to_aec(ss.streamline(aec_to_parallel(turns))) is turns
    together = ParallelWorld()
    assert aec_to_parallel(ss.streamline(parallel_to_aec(together))) is together
