"""What a vector env returns, on every backend."""

import multiprocessing
import pickle
import threading
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple
from gymnasium.vector import AutoresetMode
from mpe2 import simple_spread_v4, simple_tag_v4

import supersuit_ng as ss
from supersuit_ng.spaces.tree import map_leaves, stack_values
from tests.envs import A, AECWorld, B, C, GymWorld, ParallelWorld, box, scrambled
from tests.helpers import assert_same, posix_only
from tests.vector.helpers import column, dice, zeros
from tests.vector.runs import run


def test_deaths_latecomers_and_the_same_step_reset(anywhere):
    script = {"agents": [A, B, C], "deaths": {B: 1}, "joins": {C: 2}, "length": 3}
    world = partial(ParallelWorld, box(1, 99), common_info={"weather": "rain"}, **script)
    venv = anywhere(world, 3, state=True)
    obs, info = venv.reset(seed=0)
    assert [column(obs[agent])[2] for agent in (A, B, C)] == [1, 11, 1]
    steps = [venv.step(zeros(venv)) for _ in range(3)]

    def table(part):
        return [[column(part(step)[agent])[2] for agent in (A, B, C)] for step in steps]

    assert table(lambda step: step[0]) == [[2, 12, 1], [3, 1, 23], [1, 11, 1]]
    assert table(lambda step: step[1]) == [[1, 1, 0], [1, 0, 1], [1, 0, 1]]
    assert table(lambda step: step[2]) == [[0, 1, 0], [0, 0, 0], [0, 0, 0]]
    assert table(lambda step: step[3]) == [[0, 0, 0], [0, 0, 0], [1, 0, 1]]
    assert table(lambda step: step[4].alive) == [[1, 0, 0], [1, 0, 1], [1, 1, 0]]
    assert [step[4].episode_over.all() for step in steps] == [False, False, True]
    assert steps[1][4].final_observations == steps[1][4].reset_infos == [None] * 3
    _, _, terminations, _, info = steps[2]
    assert terminations[A].dtype == info.alive[A].dtype == bool
    np.testing.assert_equal(info.final_observations[2], {A: [4], C: [24]})
    assert (info.infos[2][A]["t"], info.reset_infos[2][A]["t"]) == (3, 0)
    assert info.infos[2]["weather"] == "rain"
    assert (info.state.tolist(), info.final_states[2].tolist()) == ([[0, 0]] * 3, [3, 6])


def test_the_other_autoreset_modes(anywhere):
    venv = anywhere(partial(ParallelWorld, length=1), 2, autoreset=AutoresetMode.NEXT_STEP)
    venv.reset()
    steps = [venv.step(zeros(venv)) for _ in range(3)]
    assert [[column(part[A])[0] for part in step[:4]] for step in steps] == [
        [2, 1, False, True],
        [1, 0, False, False],
        [2, 1, False, True],
    ]
    venv = anywhere(partial(ParallelWorld, length=1), 2, autoreset="Disabled")
    venv.reset()
    assert column(venv.step(zeros(venv))[0][A]) == [2, 2]
    venv.reset(env_ids=[0])
    with pytest.raises(ValueError, match="env 1 is over"):
        venv.step(zeros(venv))
    assert venv.get_attr("steps") == [1, 1]


class Reuser(ParallelWorld):
    """Keeps one observation, one info and one state, and overwrites them."""

    def __init__(self):
        super().__init__(length=2)
        self.buffer, self.notes = np.zeros(1, np.float32), {"log": threading.local}

    def observe(self, agent):
        self.buffer[:] = self.t
        return self.buffer

    def info(self, agent):
        self.notes["t"] = self.buffer
        return self.notes

    def state(self):
        return self.buffer


def test_what_is_returned_belongs_to_the_caller(anywhere):
    venv = anywhere(Reuser, 2, state=True)
    venv.reset()
    first, last = venv.step(zeros(venv)), venv.step(zeros(venv))
    for array in (last[0][A], last[1][A], last[4].alive[A], last[4].state):
        array[...] = 0
    assert column(venv.step(zeros(venv))[1][A]) == [1, 1]
    venv.close()
    assert column(first[0][A]) == column(first[4].state) == [1, 1]
    assert first[4].infos[0][A]["t"] == 1
    info = last[4]
    assert info.final_observations[0][A] == info.infos[0][A]["t"] == info.final_states[0] == 2


def test_an_env_that_goes_on_reporting_the_dead(anywhere):
    class Haunted(ParallelWorld):
        def step(self, actions):
            result = super().step(actions)
            for part, value in zip(result, [np.float32([9]), 5.0, True, False, {}], strict=True):
                part.setdefault(B, value)
            return result

    venv = anywhere(partial(Haunted, deaths={B: 1}), 2)
    venv.reset()
    steps = [venv.step(zeros(venv)) for _ in range(2)]
    assert [[column(part[B])[0] for part in step[:3]] for step in steps] == [[12, 1, 1], [0, 5, 0]]


def test_unequal_nested_spaces_and_actions(anywhere):
    spaces = {A: Dict(a=Tuple([box(), Discrete(3)]), b=MultiBinary(2)), B: box(shape=(2, 2))}
    moves = {A: Discrete(4, start=2), B: Dict(x=box(), y=MultiDiscrete([3, 3]))}
    make = partial(ParallelWorld, spaces, moves, show=scrambled)
    venv, plain = anywhere(make, 3), make()
    venv.reset()
    plain.reset()
    actions = {A: [2, 3, 4], B: {"x": np.float64([[1], [2], [3]]), "y": [[0, 1], [1, 1], [2, 1]]}}
    assert_same(venv.step(actions)[0], stack_values([plain.step({})[0]] * 3))
    expected = [(A, np.int64(4)), (B, {"x": np.float32([3]), "y": np.int64([2, 1])})]
    assert_same(venv.get_attr("received")[2], expected)
    assert venv.observation_space(B) == spaces[B]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("type", {"red": [2], "blue": [12, 22]}),
        ({"ends": [C, A], "middle": [B]}, {"ends": [22, 2], "middle": [12]}),
    ],
)
def test_groups(anywhere, groups, expected):
    venv = anywhere(
        partial(ParallelWorld, agents=[A, B, C], pay=lambda a, t: len(a)), 3, groups=groups
    )
    venv.reset()
    obs, rewards, *_ = venv.step({k: [v, v] for k, v in expected.items()}, env_ids=[2, 0])
    assert {key: batch[..., 0].tolist() for key, batch in obs.items()} == {
        key: [values] * 2 for key, values in expected.items()
    }
    assert all(rewards[key][1].tolist() == list(map(len, venv.members[key])) for key in rewards)
    assert dict(venv.envs[0].received) == {A: 2, B: 12, C: 22}


def test_only_the_envs_named_are_touched(anywhere):
    venv = anywhere(ParallelWorld, 5)
    venv.reset(seed=10)
    obs, *_, info = venv.step({A: [4, 1], B: [0, 0]}, env_ids=np.array([4, 1]))
    assert (info.env_ids.tolist(), column(obs[A])) == ([4, 1], [2, 2])
    assert venv.envs[4].received[0] == (A, 4)
    venv.reset(seed=20, options={"hard": True}, env_ids=[3, 1])
    assert venv.get_attr("t") == [0, 0, 0, 0, 1]
    assert venv.get_attr("seed_given") == [10, 21, 12, 23, 14]
    assert venv.get_attr("options", [1, 2]) == [{"hard": True}, None]


def wrapped_tag():
    steps = ss.StickyAction(0.3), ss.NormalizeObservation(), ss.FrameSkip((1, 2))
    return ss.wrap(simple_tag_v4.parallel_env(max_cycles=9), *steps)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("workers", [1, 2, 3])
def test_the_same_seed_gives_the_same_bytes_on_any_workers(on_workers, workers):
    expected = run(ss.vectorize(wrapped_tag, 5, sync_every=7), 20)
    assert_same(run(on_workers(wrapped_tag, 5, num_workers=workers, sync_every=7), 20), expected)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_start_methods_and_envs_that_do_not_pickle(method, closing):
    def make():
        env = dice()
        env.lock = threading.Lock()
        return env

    assert_same(
        run(closing(ss.vectorize(make, 3, 2, start_method=method))), run(ss.vectorize(make, 3))
    )
    with pytest.raises(TypeError, match="Pass a function"):
        ss.vectorize(make(), 2)


def test_each_env_plays_as_it_would_alone():
    results = run(ss.vectorize(wrapped_tag, 2, sync_every=None))
    env, rng = wrapped_tag(), np.random.default_rng(0)
    env.reset(seed=4)
    for obs, rewards, *_ in results[1:]:
        expected, paid, *_ = env.step({a: rng.integers(5, size=2)[1] for a in env.agents})
        expected = expected if env.agents else env.reset()[0]
        np.testing.assert_equal(map_leaves(lambda x: x[1], (obs, rewards)), (expected, paid))


def test_without_a_seed_copies_differ(anywhere):
    assert len(set(column(anywhere(dice(), 4).reset()[0][A]))) == 4
    uses_global = partial(ParallelWorld, show=lambda world, agent: np.random.rand(1))
    assert len(set(column(anywhere(uses_global, 4).reset()[0][A]))) == 4


def test_a_gymnasium_env_is_one_agent(anywhere):
    venv = anywhere([partial(GymWorld, length=n) for n in (1, 2)])
    venv.reset()
    obs, _, _, truncations, info = venv.step({"agent_0": [0, 0]})
    assert (column(obs["agent_0"]), column(truncations["agent_0"])) == ([1, 2], [True, False])
    assert info.final_observations[0]["agent_0"] == 2


def test_reaching_into_envs_through_all_wrappers(anywhere):
    def make():
        return ss.wrap(pettingzoo.utils.aec_to_parallel(ss.flatten_v0(AECWorld())), ss.FrameSkip(2))

    venv = anywhere(make, 3)
    venv.set_attr("level", 5, env_ids=[1])
    venv.envs[2].level = 7
    assert venv.get_attr("level") == [env.unwrapped.level for env in venv.envs] == [3, 5, 7]
    assert venv.call("level_times", factor=2, env_ids=[2, 0]) == [14, 6]
    assert venv.envs[1].level_times(3) == 15
    for attempt in (lambda: venv.envs[2].typo, partial(venv.set_attr, "typo", 1, [2])):
        with pytest.raises(AttributeError, match=r"'typo' in env 2"):
            attempt()
    venv.reset()
    assert [frame.shape for frame in venv.render()] == [(16, 16, 3)] * 3


def test_set_attr_passes_gymnasiums_wrappers():
    venv = ss.vectorize(lambda: ss.flatten_v0(gymnasium.make("CartPole-v1")), 1)
    venv.set_attr("gravity", 1.6)
    assert venv.envs[0].unwrapped.gravity == 1.6


def test_copies_of_an_env_keep_its_settings():
    env = simple_spread_v4.parallel_env()
    env.unwrapped.max_cycles = 7
    assert ss.vectorize(env, 2).get_attr("max_cycles") == [7, 7]


@posix_only
def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "supersuit_ng.vector.memory._CONTAINER_LIMIT", limit := tmp_path / "memory.max"
    )
    limit.write_text("max\n")
    assert ss.vectorize(ParallelWorld, 3).num_envs == 3
    limit.write_text("10000\n")
    with pytest.raises(ValueError, match="container"):
        ss.vectorize(ParallelWorld, 3)


ONE_ENV = ParallelWorld()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((dice, 0), {}, "num_envs must be at least 1, not 0"),
        ((dice, 10**12), {}, "GiB"),
        ((partial(ParallelWorld, box(0, 1, (1000, 1000))), 10**6), {}, "GiB"),
        (([dice] * 2, 3), {}, "2 factories"),
        ((3, 2), {}, "make_env"),
        ((lambda: ONE_ENV, 2), {}, "same env twice"),
        ((AECWorld, 2), {}, "vectorize_turns"),
        ((partial(ParallelWorld, Space()), 2), {}, "can't be batched"),
        (([dice, partial(ParallelWorld, box(0, 1))],), {}, f"env 1.*{A}"),
        ((dice, 2), {"autoreset": "later"}, "autoreset"),
        ((dice, 2), {"timeout": 1}, "needs workers"),
        ((dice, 2), {"groups": {"all": [A]}}, f"leaves out.*{B}"),
        (
            (simple_tag_v4.parallel_env, 1),
            {"groups": {"all": simple_tag_v4.env().possible_agents}},
            "PadObs",
        ),
    ],
)
def test_bad_arguments(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ss.vectorize(*arguments, **options)


def test_a_worker_error_pickles():
    assert pickle.loads(pickle.dumps(ss.WorkerTimeout("late", [3]))).env_ids == [3]


def test_factories_that_seed_their_own_envs_are_left_to_it():
    def seeded(seed):
        env = dice()
        env.reset(seed=seed)
        return env

    obs, _ = ss.vectorize([partial(seeded, seed) for seed in range(2)]).reset()
    assert column(obs[A]) == [seeded(seed).reset()[0][A] for seed in range(2)]


def test_objects_are_copied_on_their_way_in_and_out(anywhere):
    venv = anywhere(dice, 2)
    venv.set_attr("level", SimpleNamespace(count=0))
    venv.set_attr("extra_info", count_up)
    infos = [venv.reset()[1].infos] + [venv.step(zeros(venv))[4].infos for _ in range(2)]
    assert [[own[B]["tally"].count for own in step] for step in infos] == [[2, 2], [4, 4], [6, 6]]


def count_up(world, agent):
    world.level.count += 1
    return {"tally": world.level}


SHARED = np.zeros((2, 3), np.float32)


def in_shared_buffer(array):
    SHARED[:] = array
    return SHARED


@pytest.mark.parametrize("world", [GymWorld, partial(ParallelWorld, agents=[A])])
@pytest.mark.parametrize(
    "stored",
    [
        np.asfortranarray,
        lambda array: array.repeat(2, axis=1)[:, ::2],
        lambda array: array[::-1].copy()[::-1],
        lambda array: array.astype(">f4"),
        lambda array: array.astype(np.int32),
        in_shared_buffer,
    ],
    ids=["Fortran order", "strided", "reversed", "big-endian", "integers", "one for all envs"],
)
def test_how_an_observation_lies_in_memory_changes_nothing(world, stored):
    grid = np.arange(6, dtype=np.float32).reshape(2, 3)

    def make(offset, store):
        def show(env, agent):
            return store(grid + offset + env.t)

        return world(gymnasium.spaces.Box(0, 99, (2, 3)), show=show)

    stores = [stored, np.copy, stored]
    venv = ss.vectorize([partial(make, 10 * i, store) for i, store in enumerate(stores)])
    venv.reset()
    (obs,) = venv.step(zeros(venv))[0].values()
    assert_same(obs, np.stack([grid + 1, grid + 11, grid + 21]))
