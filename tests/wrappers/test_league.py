"""Leagues, keys for whole teams, opponents with memory, and batched opponents."""

import collections
import threading

import pytest

import supersuit_ng as ss
from tests.envs import WORLDS, A, AECWorld, B, C, ParallelWorld, box, rolled
from tests.helpers import both_apis, play


def plays(action):
    return lambda obs, agent: action


def moves_of(env, agent):
    return [int(action) for who, action in env.unwrapped.received if who == agent]


@both_apis
def test_an_agents_own_key_wins_then_a_tuple_then_its_type(api):
    keys = {"blue": plays(1), (B, C): plays(2), B: plays(3)}
    env = ss.wrap(WORLDS[api](agents=[A, B, C, "blue_2"], length=1), ss.Opponents(keys))
    assert list(play(env)) == env.possible_agents == [A]
    assert [moves_of(env, agent) for agent in (B, C, "blue_2")] == [[3], [2], [1]]
    env.set_opponent([B, C], plays(4)), env.set_opponent("blue_2", plays(5))
    play(env)
    assert [moves_of(env, agent) for agent in (B, C, "blue_2")] == [[3], [4], [5]]


def test_a_key_that_is_an_agent_stands_for_it_alone():
    env = ss.wrap(
        ParallelWorld(agents=["red", A, B, (A, B)]),
        ss.Opponents({"red": "random", (A, B): "random"}),
    )
    assert env.possible_agents == [A, B]


@both_apis
def test_a_league_draws_by_weight_from_the_seed_and_tells_the_last_info(api):
    league = ss.League(
        {"one": plays(1), "two": plays(2), "never": plays(3)}, {"two": 3, "one": 1, "never": 0}
    )
    env = ss.wrap(WORLDS[api](agents=[A, B, C], length=2), ss.Opponents({"blue": league}))

    def drawn(seed):
        *earlier, last = (seen.info for seen in play(env, 0, seed)[A])
        name = last["opponents"]["blue"]
        assert not any("opponents" in info for info in earlier)
        assert moves_of(env, B) + moves_of(env, C) == [{"one": 1, "two": 2}[name]] * 4
        return name

    names = [drawn(seed) for seed in [0, *[None] * 199]]
    assert names[:20] == [drawn(seed) for seed in [0, *[None] * 19]]
    assert 30 < collections.Counter(names)["one"] < 70


@both_apis
def test_a_league_that_is_set_starts_with_the_next_episode(api):
    env = ss.wrap(WORLDS[api](length=2), ss.Opponents({B: plays(1)}))
    turns = play(env, watch=lambda *_: env.set_opponent(B, ss.League({"new": plays(2)})))
    assert (moves_of(env, B), "opponents" in turns[A][-1].info) == ([1, 1], False)
    assert (play(env)[A][-1].info["opponents"], moves_of(env, B)) == ({B: "new"}, [2, 2])


def test_a_league_in_single_agent_on_any_backend(anywhere):
    league = ss.League({name: plays(name) for name in range(9)})
    venv = anywhere(lambda: ss.single_agent(AECWorld(length=1), [A, B]), 4)
    for seat in (A, B):
        venv.call("set_opponent", seat, league)
    venv.reset(seed=0)
    infos = venv.step({"agent_0": [50] * 4})[4].infos
    assert [len(info["agent_0"]["opponents"]) for info in infos] == [1] * 4
    assert len({str(info["agent_0"]["opponents"]) for info in infos}) > 2
    env = ss.single_agent(ParallelWorld(length=1), A, ss.League({"only": "random"}))
    assert play(env)[A][-1].info["opponents"] == {"others": "only"}


class Remembers:
    def __init__(self):
        self.log = []

    def reset(self, agent):
        self.log.append(("reset", agent))

    def __call__(self, obs, agent):
        self.log.append(agent)
        return 0


@both_apis
def test_a_policy_is_reset_when_its_agents_episode_starts(api):
    policy = Remembers()
    env = ss.wrap(
        WORLDS[api](agents=[A, B, C], joins={C: 1}, length=2), ss.Opponents({"blue": policy})
    )
    play(env), env.reset()
    assert policy.log == [("reset", B), B, B, ("reset", C), C, ("reset", B)]


def test_a_batched_policy_is_called_once_a_step():
    calls = []

    def policy(observations, agents):
        calls.append((observations.ravel().tolist(), agents))
        return observations[:, 0].astype(int)

    world = ParallelWorld(agents=[A, B, C, "green_0"], deaths={B: 1}, length=2)
    env = ss.wrap(world, ss.Opponents({"blue": policy, "green": "random"}, batched=True))
    play(env)
    assert (calls, moves_of(env, C)) == ([([11, 21], [B, C]), ([22], [C])], [21, 22])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ss.League({}), "one or more"),
        (lambda: ss.League([plays(0)]), "dict"),
        (lambda: ss.League({"a": 3}), "policy"),
        (lambda: ss.League({"a": "random"}, [0]), "not all of them 0"),
        (lambda: ss.League({"a": "random"}, [-1]), "weights"),
        (lambda: ss.League({"a": "random"}, [1, 1]), "for each a weight"),
        (lambda: ss.League({"a": "random"}, {"b": 1}), "weights name"),
        (lambda: ss.Opponents({(B, "typo"): "random"})(ParallelWorld()), "typo"),
        (
            lambda: ss.Opponents({(B, C): "random", (B,): "random"})(
                ParallelWorld(agents=[A, B, C])
            ),
            B,
        ),
        (lambda: ss.Opponents({B: "random"}, batched=True)(AECWorld()), "Parallel"),
        (
            lambda: ss.Opponents({"blue": "random"})(ParallelWorld()).set_opponent("red", "random"),
            "not one of",
        ),
        (
            lambda: play(ss.Opponents({B: plays(0)}, batched=True)(ParallelWorld(show=rolled))),
            "for each of",
        ),
        (
            lambda: play(
                ss.Opponents({"blue": plays([0, 0])}, batched=True)(
                    ParallelWorld({A: box(), B: box(), C: box(shape=(2,))}, agents=[A, B, C])
                )
            ),
            "PadObservations",
        ),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize("given", [{B: "random", C: "random"}, {(B, C): "random"}])
def test_a_key_that_would_play_nobody_is_refused(given):
    roster = ["learner", B, C]
    env = ss.wrap(ParallelWorld(agents=roster), ss.Opponents(given))
    with pytest.raises(ValueError, match="would play nobody"):
        env.set_opponent("blue", plays(1))


@both_apis
def test_stacked_leagues_are_both_reported(api):
    steps = [ss.Opponents({agent: ss.League({agent: "random"})}) for agent in (B, C)]
    env = ss.wrap(WORLDS[api](agents=[A, B, C]), *steps)
    assert play(env, 0)[A][-1][4]["opponents"] == {B: B, C: C}


def test_a_reset_that_is_not_for_agents_is_left_alone():
    class Seeded:
        seed = "as it was"

        def reset(self, seed=None):
            self.seed = seed

        def __call__(self, obs, agent):
            return 0

    ss.wrap(ParallelWorld(), ss.Opponents({B: (policy := Seeded())})).reset()
    assert policy.seed == "as it was"


class Counts:
    moves = 0

    def reset(self, agent):
        self.moves = 0

    def __call__(self, obs, agent):
        self.moves += 1
        return self.moves


@pytest.mark.parametrize("in_league", [False, True])
@pytest.mark.parametrize("when", ["at the start", "later"])
def test_each_env_has_its_own_copy_of_an_opponent_with_memory(anywhere, in_league, when):
    policy = ss.League({"only": Counts()}) if in_league else Counts()
    first = policy if when == "at the start" else "random"
    venv = anywhere(lambda: ss.wrap(ParallelWorld(), ss.Opponents({B: first})), 4)
    if when == "later":
        venv.call("set_opponent", B, policy)
    venv.reset()
    for _ in range(3):
        venv.step({A: [0] * 4})
    assert [own[1::2] for own in venv.get_attr("received")] == [[(B, 1), (B, 2), (B, 3)]] * 4


def test_an_opponent_with_memory_that_cannot_be_copied():
    def make(policy):
        policy.lock = threading.Lock()
        return ss.wrap(ParallelWorld(), ss.Opponents({B: policy}))

    assert ss.vectorize(lambda: make(Counts()), 2).num_envs == 2
    shared = Counts()
    with pytest.raises(TypeError, match="Build it inside the function"):
        ss.vectorize(lambda: make(shared), 2)
