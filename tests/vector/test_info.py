"""What `VectorInfo` hands a trainer, against plain envs played by hand."""

import copy
import dataclasses
import pickle
import random
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple, flatten

import supersuit_ng as ss
from supersuit_ng.spaces.bounds import blank
from supersuit_ng.spaces.tree import map_leaves, rows_at
from tests.envs import A, AECWorld, B, C, GymWorld, ParallelWorld, box, masked, rolled, scrambled
from tests.helpers import assert_same
from tests.vector.helpers import TroubledWorld, column, kill_worker_of, zeros

AGENTS, ENVS = [A, B, C], 4
NESTED = masked(4, Dict(inner=Tuple([box(2, 9, (2,))]), other=Discrete(3, start=2)))


def world(env_id, space=NESTED):
    """B dies, C comes late, and the episodes end differently in each env."""
    deaths = {B: 2} | ({A: 4, C: 4} if env_id == 0 else {})
    script = {"deaths": deaths, "joins": {C: 1 + env_id % 2}, "length": 4 + env_id}
    return TroubledWorld(
        space, Discrete(4), agents=AGENTS, show=scrambled, pay=lambda a, t: t + len(a), **script
    )


class ByHand:
    """What one env's row should hold after each step."""

    def __init__(self, env, autoreset):
        self.env, self.autoreset = env, autoreset
        self.row = self.reset()

    def filled(self, obs):
        absent = blank(self.env.observation_space(A))
        if isinstance(absent, dict):
            absent["action_mask"][0] = 1
        return {a: obs.get(a, absent) for a in AGENTS}

    def masks(self, obs):
        legal = {
            a: obs[a]["action_mask"] != 0 if isinstance(obs[a], dict) else [True] * 4
            for a in self.env.agents
        }
        return {a: legal.get(a, [True, False, False, False]) for a in AGENTS}

    def reset(self):
        obs, _ = self.env.reset()
        self.returns, nothing = dict.fromkeys(AGENTS, 0), dict.fromkeys(AGENTS, 0)
        return {
            "next_observations": self.filled(obs),
            "action_masks": self.masks(obs),
            **dict.fromkeys(("state", "next_state"), self.env.state()),
            **dict.fromkeys(("acted", "episode_returns"), nothing),
            **dict.fromkeys(("episode_lengths", "episode_truncated"), 0),
        }

    def step(self):
        env = self.env
        if not env.agents:
            return self.reset()
        acted = {a: a in env.agents for a in AGENTS}
        obs, rewards, _, truncations, _ = env.step(dict.fromkeys(env.agents, 0))
        self.returns = {a: self.returns[a] + rewards.get(a, 0) for a in AGENTS}
        over = not env.agents
        row = {
            "next_observations": self.filled(obs),
            "action_masks": self.masks(obs),
            **dict.fromkeys(("state", "next_state"), env.state()),
            "acted": acted,
            "episode_returns": {a: self.returns[a] * over for a in AGENTS},
            "episode_lengths": env.t * over,
            "episode_truncated": over and any(truncations.values()),
        }
        if over and self.autoreset == "SameStep":
            fresh = self.reset()
            row |= {name: fresh[name] for name in ("action_masks", "state")}
        return row


def row_of(venv, info, row, names):
    found = {}
    for name in names:
        value = found[name] = rows_at(getattr(info, name), row)
        if isinstance(value, dict) and venv.grouped:
            found[name] = {
                a: rows_at(value[k], i)
                for k, own in venv.members.items()
                for i, a in enumerate(own)
            }
    return found


@pytest.mark.sampled(6)
@pytest.mark.parametrize("autoreset", ["SameStep", "NextStep", "Disabled"])
@pytest.mark.parametrize(("space", "groups"), [(NESTED, None), (NESTED, "type"), (box(2, 9), None)])
def test_every_field_in_partial_and_first_ready_batches_read_late(
    anywhere, autoreset, space, groups
):
    makers, rng = [partial(world, i, space) for i in range(ENVS)], random.Random(0)
    venv = anywhere(makers, autoreset=autoreset, groups=groups, state=True)
    plain = [ByHand(make(), autoreset) for make in makers]
    log, flying = [(venv.reset()[1], [env.row for env in plain])], set()
    for _ in range(60):
        if idle := [i for i in rng.sample(range(ENVS), ENVS) if i not in flying][
            : rng.choice([2, 4])
        ]:
            venv.send(zeros(venv, len(idle)), idle)
            flying.update(idle)
        obs, *_, info = venv.recv(rng.randint(1, len(flying)))
        map_leaves(lambda leaf: leaf.fill(1), obs)  # They are the caller's to spoil.
        flying.difference_update(info.env_ids)
        log.append((info, [plain[i].step() for i in info.env_ids]))
        if autoreset == "Disabled" and (over := info.env_ids[info.episode_over].tolist()):
            log.append((venv.reset(env_ids=over)[1], [plain[i].reset() for i in over]))
    assert sum(info.episode_over.sum() for info, _ in log) > 10
    for info, rows in log:
        for row, expected in enumerate(rows):
            np.testing.assert_equal(row_of(venv, info, row, expected), expected)


def test_the_fields_after_a_restart(on_workers):
    venv = on_workers([partial(world, 3)] * 2, state=True, on_failure="restart")
    venv.reset()
    obs, *_, before = [venv.step(zeros(venv)) for _ in range(3)][-1]
    kill_worker_of(venv, 1)
    info = venv.step(zeros(venv))[4]
    assert_same(
        rows_at((info.next_observations[A], info.next_state), 1), rows_at((obs[A], before.state), 1)
    )
    assert (column(info.acted[A]), column(info.episode_truncated)) == ([1, 0], [0, 1])
    assert (column(info.episode_lengths), column(info.episode_returns[A])) == ([0, 3], [0, 21])


@pytest.mark.parametrize(
    "stack",
    [
        [ss.EpisodeStatistics("stats"), ss.ScaleReward(0)],
        [ss.EpisodeStatistics(), ss.ScaleReward(0), ss.BlackDeath(), ss.FrameSkip(2)],
        [ss.EpisodeStatistics(), ss.NormalizeReward(), ss.TimeLimit(4)],
    ],
)
@pytest.mark.parametrize("kind", [ParallelWorld, AECWorld])
def test_the_returns_are_those_of_episode_statistics(kind, stack):
    length = 9 if isinstance(stack[-1], ss.TimeLimit) else 4
    result = ss.rollout(lambda: ss.wrap(kind(deaths={B: 2}, length=length), stack), num_episodes=2)
    np.testing.assert_equal(result.raw_returns, {A: [4, 4], B: [2, 2]})
    assert "raw return of red_0" in str(result)
    assert "Not the env's own" not in str(result)


def test_an_info_is_a_plain_dataclass():
    info = ss.vectorize(partial(world, 0), 1).reset()[1]
    for twin in (pickle.loads(pickle.dumps(info)), copy.copy(info), dataclasses.replace(info)):
        assert_same(dataclasses.asdict(twin), dataclasses.asdict(info))
    assert ss.vectorize(ParallelWorld(None, box()), 1).reset()[1].action_masks == {A: None, B: None}


def test_the_state_from_observations(anywhere):
    venv = anywhere(partial(world, 0), 2, state="observations")
    venv.reset()
    for _ in range(5):
        obs, *_, info = venv.step(zeros(venv))
        for state, seen in ((info.state, obs), (info.next_state, info.next_observations)):
            assert_same(
                state[1], np.concatenate([flatten(NESTED, rows_at(seen[a], 1)) for a in AGENTS])
            )
            assert venv.state_space.contains(state[1])


def test_the_state_from_a_function_and_its_space(anywhere):
    venv = anywhere(
        partial(GymWorld, length=1), 2, state=lambda env: {"t": np.float32([env.world.t])}
    )
    assert venv.state_space == Dict(t=Box(-np.inf, np.inf, (1,)))
    assert venv.get_attr("world.resets") == [0, 0]
    venv.reset()
    info = venv.step(zeros(venv))[4]
    assert (column(info.next_state["t"]), column(info.state["t"])) == ([1, 1], [0, 0])
    assert ss.vectorize(ParallelWorld, 1, state=True).state_space == ParallelWorld().state_space
    assert ss.vectorize(ParallelWorld, 1).state_space is None


@pytest.mark.parametrize(
    ("state", "states", "last"),
    [
        (True, [[0, 0], [1, 2], [1, 2], [0, 0]], [2, 4]),
        ("observations", [[1, 11], [2, 12], [2, 12], [1, 11]], [3, 13]),
    ],
)
def test_the_state_in_turns(anywhere, state, states, last):
    venv = anywhere.turns(partial(AECWorld, length=2), 1, state=state)
    venv.reset()
    turns = [venv.step([0]) for _ in range(4)]
    assert [turn.state[0].tolist() for turn in turns] == states
    assert [turn.next_state[0].tolist() for turn in turns] == [*states[:3], last]
    assert turns[-1].episode_returns.tolist() == [[2, 2]]
    assert venv.state_space.shape == (2,)


def test_a_state_that_fails_points_to_the_options():
    with pytest.raises(RuntimeError, match=r"ZeroDivisionError.*state='observations'"):
        ss.vectorize(
            type("Fallen", (ParallelWorld,), {"state": lambda self: 1 / 0}), 1, state=True
        ).reset()
    with pytest.raises(ValueError, match="state must be"):
        ss.vectorize(lambda: 1 / 0, 1, state="observation")


@pytest.mark.parametrize("kind", [ParallelWorld, AECWorld])
def test_normalize_state_is_synced_frozen_and_saved(anywhere, kind, tmp_path):
    def make():
        return ss.wrap(kind(length=9), ss.NormalizeState())

    venv = (anywhere.turns if kind is AECWorld else anywhere)(make, 2, state=True)
    venv.reset()
    for _ in range(2):
        venv.step([0, 0] if kind is AECWorld else zeros(venv))
    times = [0, 0, 1] if kind is AECWorld else [0, 1, 2]
    ss.save_state(venv, tmp_path / "state")
    ss.load_state(env := make(), tmp_path / "state")
    ss.freeze(env)
    env.reset()
    np.testing.assert_allclose(env.state(), [-np.mean(times) / np.std(times)] * 2, rtol=1e-6)
    (entry,) = ss.state_dict(env)["learned"][0]["state"]["shared"].values()
    assert (entry["count"], env.state_space.contains(env.state())) == (6, True)


class Centre(ss.StatisticsModifier, ss.LeafModifier):
    def observation_space(self, space):
        self.seen = self.statistics("seen", space.shape, shared=True)
        return Box(-np.inf, np.inf, space.shape, np.float64)

    def observation(self, obs):
        return obs - self.seen.mean

    def remember(self, obs):
        self.seen.add(obs)


def test_a_users_statistics_are_synced_and_frozen(anywhere):
    venv = anywhere(lambda: ss.wrap(ParallelWorld(Dict(a=box(), b=box(shape=(2,)))), Centre()), 3)
    venv.reset()
    venv.step(zeros(venv, 1), [2])
    ss.freeze(venv)
    mean = np.mean([1, 11] * 3 + [2, 12])
    for _ in range(2):
        np.testing.assert_allclose(venv.reset()[0][B]["b"], np.full((3, 2), 11 - mean))


def test_reset_options_last_and_survive_a_restart(on_workers):
    venv = on_workers(partial(TroubledWorld, length=1), 2, on_failure="restart")
    venv.set_reset_options(lambda env_id, episode: {"level": 10 * env_id + episode})
    venv.reset()
    venv.step(zeros(venv))
    assert venv.get_attr("options") == [{"level": 1}, {"level": 11}]
    venv.set_reset_options(fixed := {"level": [0]}, env_ids=[0])
    fixed["level"].append(1)
    kill_worker_of(venv, 0), kill_worker_of(venv, 1)
    venv.step(zeros(venv))
    assert venv.get_attr("options") == [{"level": [0]}, {"level": 12}]
    venv.reset(options={}, env_ids=[1])
    venv.set_reset_options(None, [0])
    venv.reset(env_ids=[0])
    assert venv.get_attr("options") == [None, {}]


@pytest.mark.parametrize("options", [3, [{}], lambda env_id: {}])
def test_bad_reset_options(options):
    with pytest.raises(TypeError, match="options"):
        ss.vectorize(ParallelWorld, 1).set_reset_options(options)


def test_dotted_names_survive_a_restart(on_workers):
    def make():
        env = TroubledWorld(show=rolled)
        env.world = type(
            "World", (), {"damping": 0.5, "scaled": lambda self, k: k * self.damping}
        )()
        return ss.flatten_v0(env)

    venv = on_workers(make, 2, on_failure="restart")
    venv.set_attr("world.damping", 0.9, [1])
    kill_worker_of(venv, 1)
    assert (venv.get_attr("world.damping"), venv.call("world.scaled", 2)) == ([0.5, 0.9], [1, 1.8])
    for name in ("world.typo", "typo.damping"):
        with pytest.raises(AttributeError, match="typo"):
            venv.set_attr(name, 1)


@pytest.mark.parametrize("length", [1, 5], ids=["after an autoreset", "within an episode"])
def test_editing_the_infos_changes_no_mask(length):
    class InfoMasks(gymnasium.Wrapper):
        def reset(self, **kwargs):
            return self.env.reset(**kwargs)[0], {"action_mask": np.int8([1, 0])}

        def step(self, action):
            return *self.env.step(action)[:4], {"action_mask": np.int8([1, 0])}

    venv = ss.vectorize(lambda: InfoMasks(gymnasium.make("CartPole-v1", length)), 1)
    venv.reset(seed=0)
    info = venv.step({"agent_0": [0]})[4]
    for infos in filter(None, info.infos + info.reset_infos):
        infos["agent_0"].pop("action_mask").fill(1)
    for result in (info, venv.last()[4]):
        assert result.action_masks["agent_0"].tolist() == [[True, False]]


def test_what_last_gives_shares_no_array_with_what_was_given_before():
    settings = {"length": 1, "info": lambda *_: {"tag": np.ones(1)}}
    rows = ss.vectorize(partial(ParallelWorld, **settings), 1)
    turns = ss.vectorize_turns(partial(AECWorld, **settings), 1)
    rows.reset()
    turns.reset()
    turns.step([0])
    for venv, info in ((rows, rows.step(zeros(rows))[4]), (turns, turns.step([0]))):
        expected = copy.deepcopy(dataclasses.asdict(info))
        for field in expected:
            value = getattr(info, field)
            for part in value if isinstance(value, list) else [value]:
                map_leaves(lambda leaf: isinstance(leaf, np.ndarray) and leaf.fill(0), part)
        last = venv.last()
        assert_same(dataclasses.asdict(last if venv is turns else last[4]), expected)


def test_an_empty_box_of_actions():
    venv = ss.vectorize(partial(ParallelWorld, None, box(shape=(0,))), 2)
    venv.reset()
    assert venv.step(dict.fromkeys([A, B], np.zeros((2, 0), np.float32)))[1][A].tolist() == [1, 1]


def test_a_state_of_python_integers_may_go_on_in_fractions():
    venv = ss.vectorize(ParallelWorld, 1, state=lambda env: (env.t / 4 or 0, np.int8([env.t])))
    venv.reset()
    fraction, count = venv.step(zeros(venv))[4].state
    assert_same((fraction, count), (np.float64([0.25]), np.int8([[1]])))
