"""Deep copies and pickles of vector envs."""

import copy
import pickle
import threading

import numpy as np
import pettingzoo
import pytest
from mpe2 import simple_spread_v4

import supersuit_ng as ss
from tests.envs import A, AECWorld, ParallelWorld, box, rolled
from tests.helpers import assert_same, play, require
from tests.vector.helpers import TroubledWorld, kill_worker_of, zeros
from tests.vector.wrapped_pairs import plain

each_way = pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))]
)


def world():
    return ss.wrap(ParallelWorld(show=rolled, length=3), ss.NormalizeObservation())


def sb3():
    require("stable_baselines3")
    return ss.to_sb3(ss.vectorize(world, 2))


KINDS = {
    "vectorize": (lambda: ss.vectorize(lambda: world(), 2, sync_every=2), zeros),
    "large": (lambda: ss.vectorize(ParallelWorld(box(shape=(50_000,))), 2), zeros),
    "turns": (lambda: ss.vectorize_turns(AECWorld(show=rolled), 2), lambda venv: [0, 0]),
    "gymnasium": (lambda: ss.to_gymnasium(ss.vectorize(world, 2)), lambda venv: [0] * 4),
    "sb3": (sb3, lambda venv: [0] * 4),
    "markov": (lambda: ss.pettingzoo_env_to_vec_env_v1(world()), lambda venv: [0] * 2),
    "concat": (lambda: ss.concat_vec_envs_v1(world(), 2), lambda venv: [0] * 4),
    "aec": (lambda: ss.vectorize_aec_env_v0(AECWorld(show=rolled), 2), lambda venv: [0, 0]),
}


@each_way
@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_carries_on_alone(kind, duplicate):
    build, actions = KINDS[kind]

    def carry_on(venv):
        results = [venv.step(actions(venv)) or venv.last() for _ in range(5)]
        return [
            np.array(list(r[0].values()))
            if kind in ("vectorize", "large")
            else getattr(r, "observations", None)
            if kind == "turns"
            else r[0]
            for r in results
        ]

    venv = build()
    venv.reset()
    venv.step(actions(venv))
    first, second = carry_on(duplicate(venv)), carry_on(venv)
    assert_same(first, second)
    assert not np.array_equal(first[0], first[2])


@each_way
def test_a_step_in_flight_is_refused(anywhere, duplicate):
    venv = anywhere(world, 2)
    venv.reset()
    venv.send(zeros(venv, 1), [1])
    with pytest.raises(RuntimeError, match="env 1 in flight"):
        duplicate(venv)
    assert venv.recv()[4].env_ids.tolist() == [1]


def busy_venv(build):
    """It has histories, random streams, lambdas, opponents, samples and a curriculum."""

    def make():
        env = simple_spread_v4.parallel_env(max_cycles=4)
        noise = ss.TransformReward(lambda reward: reward + np.float64(0.5))
        league = ss.League({"still": lambda obs, agent: 0, "any": "random"})
        steps = ss.NormalizeObservation(), ss.StickyAction(0.5), ss.Opponents({"agent_2": league})
        return ss.wrap(env, ss.streamline, noise, steps)

    venv = build(make, 3, sync_every=5, state=lambda env: env.unwrapped.world.agents[0].state.p_pos)
    venv.set_reset_options(lambda env_id, episode: {"level": episode})
    steps = ss.ObservationNoise(0.1), ss.FrameStack(2), ss.TransformReward(lambda reward: -reward)
    return ss.wrap(venv, steps, ss.NormalizeReward())


def advance(venv, steps):
    moves = ({agent: [t % 5] * 3 for agent in venv.possible_agents} for t in range(steps))
    return [plain(venv.step(actions)) for actions in moves]


@pytest.mark.sampled(6)
@each_way
def test_a_copy_in_mid_episode_carries_on_and_changes_nothing(anywhere, closing, duplicate):
    venv, untouched = busy_venv(anywhere), busy_venv(anywhere)
    for own in (venv, untouched):
        own.reset(seed=0)
        advance(own, 7)
    twin = closing(duplicate(closing(duplicate(venv))))
    expected = advance(untouched, 9)
    assert_same(advance(twin, 9), expected)
    assert_same(advance(venv, 9), expected)
    assert_same(ss.state_dict(twin), ss.state_dict(untouched))


@each_way
def test_views_that_are_copied_together_stay_views(duplicate):
    venv = ss.wrap(ss.vectorize(world, 2), ss.FrameStack(2))
    first, second = duplicate([venv, ss.to_gymnasium(venv)])
    second.reset(seed=0)
    assert first.is_view_of(second.venv) and not first.is_view_of(venv)
    assert first.step(zeros(first))[0][A].shape == (2, 2)


def test_a_copy_restarts_as_the_original_would(on_workers, closing):
    venv = on_workers(lambda: TroubledWorld(show=rolled), 2, on_failure="restart", max_restarts=2)
    venv.reset(seed=0)
    venv.set_attr("level", 9)
    kill_worker_of(venv, 1)
    venv.step(zeros(venv))
    twin = closing(pickle.loads(pickle.dumps(venv)))
    for own in (venv, twin):
        kill_worker_of(own, 1)
    assert_same(*(plain(own.step(zeros(own))) for own in (venv, twin)))
    assert twin.get_attr("level") == [9, 9]
    kill_worker_of(twin, 1)
    with pytest.raises(ss.WorkerError, match="max_restarts=2"):
        twin.step(zeros(twin))


def test_a_workers_global_generator_is_copied_too(on_workers, closing):
    venv = on_workers(lambda: ParallelWorld(show=lambda *_: np.float32([np.random.random()])), 2)
    venv.reset()
    twin = closing(copy.deepcopy(venv))
    assert_same(twin.step(zeros(twin))[0], venv.step(zeros(venv))[0])


def walkers():
    require("Box2D")
    env = pettingzoo.make("parallel", "sisl/multiwalker-v10")
    env.unwrapped.env.fall_reward = -1.0
    return env


@each_way
def test_an_env_that_cannot_be_copied_keeps_its_settings_and_needs_a_reset(
    anywhere, closing, duplicate
):
    venv = anywhere(walkers(), 2)
    actions = dict.fromkeys(venv.possible_agents, np.zeros((2, 4), np.float32))
    venv.reset()
    venv.step(actions)
    twin = closing(duplicate(venv))
    with pytest.raises(RuntimeError, match=r"reset envs .0, 1. first: raw_env can't be copied"):
        twin.step(actions)
    assert twin.apply(lambda env: env.unwrapped.env.fall_reward) == [-1, -1]
    assert_same(*[(one.reset(seed=0)[0], one.step(actions)[0]) for one in (venv, twin)])


@each_way
def test_so_does_a_wrapped_one(duplicate):
    env = ss.wrap(walkers(), ss.FrameStack(2))
    env.reset(seed=0)
    twin = duplicate(duplicate(env))
    with pytest.raises(RuntimeError, match="reset it first"):
        twin.step(dict.fromkeys(twin.agents, np.zeros(4, np.float32)))
    assert_same(play(twin, limit=5), play(env, limit=5))
    assert twin.unwrapped.env.fall_reward == -1


def test_what_cannot_be_copied_at_all_is_named(on_workers):
    venv = on_workers(world, 2)
    venv.apply(lambda env: setattr(env.unwrapped, "lock", threading.Lock()), [1])
    with pytest.raises(ss.WorkerError, match=r"(?s)env 1 failed.*lock"):
        pickle.dumps(venv)
    assert len(venv.reset()[0][A]) == 2


def test_another_release_refuses_a_pickle(monkeypatch):
    pickles = [pickle.dumps(world()), pickle.dumps(ss.vectorize(world, 1))]
    monkeypatch.setattr(ss, "__version__", "99.0")
    for pickled in pickles:
        with pytest.raises(pickle.UnpicklingError, match=r"this is 99\.0"):
            pickle.loads(pickled)


def test_an_unused_screen_takes_little_room():
    assert len(pickle.dumps(ss.vectorize(simple_spread_v4.parallel_env, 1))) < 100_000


def test_a_copy_keeps_its_sprites_and_its_clock():
    pygame = require("pygame")
    env = ParallelWorld()
    env.sprite = pygame.Surface((2, 2), depth=8)
    env.sprite.set_palette_at(0, (9, 8, 7))
    env.sprite.set_colorkey((9, 8, 7))
    env.sprite.set_alpha(100)
    env.clock = pygame.time.Clock()
    twin = copy.deepcopy(ss.wrap(env, ss.Flatten())).unwrapped
    assert twin.sprite.get_at((0, 0))[:3] == twin.sprite.get_colorkey()[:3] == (9, 8, 7)
    assert twin.sprite.get_alpha() == 100
    assert type(twin.clock) is type(env.clock)
