"""Text, Sequence, Graph and OneOf parts pass through as tuples, with an entry for each row."""

import copy
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Graph, OneOf, Sequence, Text, Tuple

import supersuit_ng as ss
from tests.envs import A, AECWorld, B, C, GymWorld, ParallelWorld, scrambled
from tests.helpers import assert_same
from tests.vector.helpers import TroubledWorld, kill_worker_of

SPACES = {
    "text": Text(6),
    "sequence": Sequence(Discrete(3)),
    "stacked sequence": Sequence(Box(0, 1, (2,)), stack=True),
    "graph": Graph(Box(0, 1, (2,)), Discrete(3)),
    "one of": OneOf([Discrete(2), Text(3)]),
    "nested": Dict(said=Text(4), pair=Tuple([Box(0, 1, (2,)), Sequence(Text(2))])),
}
every_space = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)


def speaking(world, agent):
    return f"{agent} {world.t}"


def chat(kind=ParallelWorld, **settings):
    return partial(kind, Text(20), Text(20), show=speaking, **settings)


@every_space
@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_to_gymnasium_equals_sync_vector_env(space, mode):
    make = partial(GymWorld, space, space, show=scrambled, length=2)
    ours = ss.to_gymnasium(ss.vectorize(make, 3, autoreset=mode))
    theirs = gymnasium.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode)
    assert ours.observation_space == theirs.observation_space
    assert_same(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    theirs.action_space.seed(0)
    for _ in range(4):
        actions = theirs.action_space.sample()
        assert_same(ours.step(actions)[:4], theirs.step(actions)[:4])
    received = ours.venv.apply(lambda env: env.world.received)
    assert_same(received, [env.world.received for env in theirs.envs])


def test_text_by_agent_through_a_death_and_an_autoreset(anywhere):
    venv = anywhere(chat(deaths={B: 1}, length=3), 2)
    assert venv.reset()[0] == {A: ("red_0 0",) * 2, B: ("blue_0 0",) * 2}
    said = {A: ["a", "b"], B: np.array(["c", "d"])}
    assert venv.step(said)[0][B] == ("blue_0 1",) * 2
    assert_same(venv.get_attr("received"), [[(A, "a"), (B, "c")], [(A, "b"), (B, "d")]])
    assert venv.step({A: ("a",), B: (None,)}, env_ids=[1])[0] == {A: ("red_0 2",), B: ("",)}
    obs, *_, info = venv.step(said)
    assert obs[A] == ("red_0 2", "red_0 0")
    assert info.next_observations == {A: ("red_0 2", "red_0 3"), B: ("", "")}
    assert venv.last([1, 0])[0][A] == ("red_0 0", "red_0 2")


def test_a_group_has_a_tuple_for_each_env(anywhere):
    venv = anywhere(chat(agents=(A, B, C)), 2, groups="type")
    assert venv.reset()[0]["blue"] == (("blue_0 0", "blue_1 0"),) * 2
    venv.step({"red": [["a"], ["b"]], "blue": [["c", "d"], ["e", "f"]]})
    assert venv.get_attr("received")[1] == [(A, "b"), (B, "e"), (C, "f")]


@pytest.mark.parametrize(
    ("name", "size"),
    [("sequence", len), ("stacked sequence", len), ("graph", lambda graph: len(graph.nodes))],
)
def test_an_absent_agent_shows_an_empty_value(name, size):
    venv = ss.vectorize(partial(ParallelWorld, SPACES[name], show=scrambled, joins={B: 2}), 1)
    assert size(venv.reset()[0][B][0]) == 0


def test_entries_are_copies():
    buffer = np.zeros((3, 2), np.float32)
    venv = ss.vectorize(
        partial(ParallelWorld, SPACES["stacked sequence"], show=lambda *_: buffer), 1
    )
    venv.reset()[0][A][0][:] = 1
    buffer[:] = 2
    assert not venv.last()[0][A][0].any()
    assert not copy.deepcopy(venv).last()[0][A][0].any()


@pytest.mark.parametrize("bad", ["ab", ["a"], 3])
def test_one_string_is_no_batch(bad):
    venv = ss.vectorize(chat(), 2)
    venv.reset()
    with pytest.raises(ValueError, match=r"actions for red_0 does not fit Text.*entries"):
        venv.step({A: bad, B: ["a", "b"]})


def test_turns(anywhere):
    venv = anywhere.turns(chat(AECWorld, length=1), 2, autoreset="Disabled")
    assert venv.reset().observations == ("red_0 0",) * 2
    assert venv.step(["a", "b"]).observations == ("blue_0 0",) * 2
    turn = venv.step(["c", "d"])
    assert (turn.observations, turn.final_observations[0][A]) == (("", ""), "red_0 1")
    assert venv.get_attr("received")[1] == [(A, "b"), (B, "d")]


def test_a_lost_episode_ends_with_its_last_text(on_workers):
    venv = on_workers(chat(TroubledWorld), 2, on_failure="restart")
    venv.reset()
    venv.step(said := {A: ["a", "b"], B: ["c", "d"]})
    kill_worker_of(venv, 0)
    assert venv.step(said)[4].next_observations[A] == ("red_0 1", "red_0 2")


def test_a_row_that_was_truncated_early_keeps_its_last_text():
    class Leaving(ParallelWorld):
        def ending(self, agent):
            return False, self.t >= (1 if agent == B else 3)

    venv = ss.to_gymnasium(ss.vectorize(chat(Leaving), 1, autoreset="NextStep"))
    venv.reset()
    assert [venv.step(("a", "b"))[0][1] for _ in range(3)] == ["blue_0 1", "", "blue_0 1"]


@pytest.mark.parametrize("kind", ["by agent", "grouped", "turns"])
def test_rollout_gives_a_policy_tuples(kind):
    def reply(batch):
        assert type(batch) is tuple
        return [entry.upper() if isinstance(entry, str) else reply(entry) for entry in batch]

    if kind == "turns":
        venv = ss.vectorize_turns(chat(AECWorld, length=2), 2)
    else:
        venv = ss.vectorize(chat(length=2), 2, groups="type" if kind == "grouped" else None)
    keys, steps = getattr(venv, "members", [A, B]), []
    ss.rollout(venv, dict.fromkeys(keys, reply), num_episodes=3, recorder=steps.append)
    assert (steps[-1].observations, steps[-1].actions) == {
        "by agent": ({A: "red_0 1", B: "blue_0 1"}, {A: "RED_0 1", B: "BLUE_0 1"}),
        "grouped": (
            {"red": ("red_0 1",), "blue": ("blue_0 1",)},
            {"red": ("RED_0 1",), "blue": ("BLUE_0 1",)},
        ),
        "turns": ("blue_0 1", "BLUE_0 1"),
    }[kind]


@pytest.mark.sampled(6)
@every_space
@pytest.mark.parametrize("kind", [ParallelWorld, AECWorld])
def test_random_play_and_the_checker(space, kind):
    make, steps = partial(kind, space, space, show=scrambled, length=2), []
    ss.rollout(make, num_episodes=1, recorder=steps.append)
    values = steps[0].observations, steps[0].actions
    assert all((value[A] if kind is ParallelWorld else value) in space for value in values)
    assert "batched" not in str(ss.testing.check_env(make))


def test_text_is_no_part_of_a_joined_state():
    with pytest.raises(ValueError, match="can't join those of agent 'red_0'"):
        ss.vectorize(chat(), 1, state="observations")
