"""Right values for deviations that have no conforming counterpart in `tests/test_deviations.py`."""

import copy

import numpy as np
import pettingzoo
import pytest
from pettingzoo.utils.wrappers import MultiEpisodeEnv

import supersuit_ng as ss
from tests.catalogue import ENTRIES
from tests.catalogue_worlds import build
from tests.deviations import StillReports, sloppy
from tests.envs import WORLDS, A, AECWorld, B, C, GymWorld, ParallelWorld, always, box, world_in
from tests.helpers import (
    assert_same,
    both_apis,
    copies_in,
    every_api,
    first,
    play,
    require,
    run_python,
    totals,
)


def three_games():
    return MultiEpisodeEnv(pettingzoo.make("aec", "classic/tictactoe-v3"), 3)


def first_legal(agent, seen):
    return int(seen.obs["action_mask"].argmax())


def endings(turns):
    return [[(seen.reward, seen.terminated) for seen in own] for own in turns.values()]


@pytest.mark.parametrize(
    "steps",
    [
        [ss.TimeLimit(99)],
        [ss.TeamReward(0)],
        [ss.FrameSkip(1)],
        [ss.NoopReset(0)],
        [ss.TimeLimit(99)] * 2,
        [ss.ClipReward()],
    ],
)
def test_later_games_are_played(steps):
    assert endings(play(ss.wrap(three_games(), steps), first_legal)) == endings(
        play(three_games(), first_legal)
    )


def test_later_games_against_opponents_in_slots_and_in_a_rollout():
    opponent = ss.Opponents({"player_1": lambda obs, agent: obs["action_mask"].argmax()})
    assert totals(play(ss.wrap(three_games(), opponent), first_legal)) == {"player_2": -3}
    slotted = totals(play(ss.wrap(three_games(), ss.AgentSlots(6)), first_legal))
    assert slotted == {f"slot_{i}": (-1) ** i for i in range(6)}
    make = lambda: ss.wrap(three_games(), ss.TimeLimit(99))  # noqa: E731
    result = ss.rollout(make, lambda obs: obs["action_mask"].argmax(axis=1), 1)
    assert (result.returns["player_1"][0], result.lengths[0]) == (3, 21)


def test_an_agent_that_comes_back_starts_afresh():
    world = ParallelWorld(deaths={A: 4, B: 1}, length=6)
    world.joining = lambda: [B] * (world.t == 3)
    turns = play(ss.wrap(world, ss.EpisodeStatistics(), ss.BlackDeath()), 0)
    assert [seen.info["episode"]["l"] for seen in turns[B] if "episode" in seen.info] == [1, 3]
    assert (world.t, turns[B][-1][2:4]) == (6, (False, True))


def test_a_reward_for_an_agent_that_has_left_is_not_lost():
    class PaysTheDead(StillReports):
        def step(self, actions):
            observations, rewards, *rest = super().step(actions)
            return observations, dict.fromkeys(rewards, 1.0), *rest

    world = sloppy(PaysTheDead, "Parallel")(deaths={B: 1}, length=3)
    assert totals(play(ss.wrap(world, ss.ScaleReward(2), ss.BlackDeath()), 0)) == {A: 6, B: 6}


def test_an_aec_env_that_pays_through_a_last_of_its_own():
    class OwnLast(AECWorld):
        def last(self, observe=True):
            obs, _, *rest = super().last(observe)
            return obs, float(self.t), *rest

    assert ss.rollout(OwnLast(pay=0.0, length=3), num_episodes=1).returns[A][0] == 0 + 1 + 2 + 3


@pytest.mark.parametrize(
    "inner", [ss.TeamReward(), ss.TimeLimit(99), ss.FrameSkip(1), ss.NoopReset(0)]
)
def test_a_termination_stays_one_behind_two_flow_wrappers(inner):
    class WaitsItsTurn(AECWorld):
        def _deads_step_first(self):
            pass

    world = WaitsItsTurn(agents=[A, B, C], deaths={B: 1})
    assert play(ss.wrap(world, inner, ss.TimeLimit(1)), 0)[B][-1][2:4] == (True, False)


@both_apis
def test_opponents_stop_waiting_for_an_agent_that_never_comes(api):
    def opposed(**script):
        world = WORLDS[api](agents=[A, B, C], length=10**9, show=always(np.float32([1])), **script)
        return ss.wrap(world, ss.Opponents({B: "random"}))

    with pytest.raises(RuntimeError, match=r"2,000 turns.*TimeLimit"):
        play(opposed(deaths={A: 1}, joins={C: -1}), 0)
    with pytest.raises(RuntimeError, match="TimeLimit"):
        opposed(joins={A: -1, C: -1}).reset()


@every_api
@pytest.mark.parametrize("bad", [np.float32([1]), np.float64([1, 1e200])])
def test_a_refused_observation_changes_no_statistics(api, bad):
    def show(world, agent):
        is_last = agent == world.agents[-1] or len(bad) == 2
        return bad if world.t == 2 and is_last else np.float32([world.t, 1])

    env = ss.wrap(
        WORLDS[api](box(shape=(2,)), agents=[A, B][: 1 + (api == "Parallel")], show=show),
        ss.NormalizeObservation(shared=False),
    )
    with pytest.raises(ValueError, match=r"agent.*(shape is \(1,\), not \(2,\))|1e153"):
        play(env, 0)
    for entry in ss.state_dict(env)["learned"][0]["state"]["shared"].values():
        assert (entry["count"], entry["mean"].tolist()) == (2, [0.5, 1])


def test_a_reward_that_would_overflow_is_refused():
    with pytest.raises(ValueError, match="1e\\+200"):
        play(ss.wrap(GymWorld(pay=1e200), ss.NormalizeReward()))


@pytest.mark.parametrize(
    ("space", "obs", "step", "expected"),
    [
        (box(0, 2, (1,), int), [0.5], ss.RescaleObservation(), [0.25]),
        (box(0, 255, (1,), np.uint8), [300], ss.ClipObservation(0, 255), [255]),
        (box(0, 1, (2,)), np.float32([5, -5]), ss.FrameStack(1), [5, -5]),
        (box(shape=(4,)), np.float32([[1, 2], [3, 4]]), ss.Flatten(), [1, 2, 3, 4]),
        (box(shape=(4,)), np.float32([1, 2]), ss.Cast(int), [1, 2]),
        (box(shape=(1,)), 3.0, ss.FrameStack(2), [3, 3]),
        (
            box(shape=(2,)),
            [1, 2, 3],
            [ss.TransformObservation(lambda obs: obs[:2], box(shape=(2,))), ss.FrameStack(1)],
            [1, 2],
        ),
    ],
)
def test_true_values_come_through(space, obs, step, expected):
    assert first(ss.wrap(GymWorld(space, show=always(obs)), step)).tolist() == expected


def test_what_a_users_function_gives_is_checked_too():
    with pytest.raises(ValueError, match="shape"):
        first(ss.wrap(GymWorld(), ss.TransformObservation(abs, box(shape=(2,))), ss.FrameStack(2)))


@every_api
@pytest.mark.parametrize("name", [n for n, e in ENTRIES.items() if "agents" not in e.needs])
def test_actions_in_one_reused_tensor(name, api):
    torch, entry = require("torch"), ENTRIES[name]

    def received(convert):
        env, buffers = build(entry, api), {}
        space = env.action_space if api == "Gymnasium" else env.action_space(A)
        space = copy.deepcopy(space)
        space.seed(0)

        def policy(agent, seen):
            action = np.asarray(space.sample())
            buffers.setdefault(agent, action.copy())[...] = action
            return convert(buffers[agent])

        play(env, policy)
        return [np.asarray(action).tolist() for _, action in world_in(env).received]

    assert received(torch.from_numpy) == received(np.copy)


def test_seeds_that_we_make_up_fit_a_signed_int():
    venv = ss.vectorize(ParallelWorld, 40)
    venv.reset()
    assert max(venv.get_attr("seed_given")) < 2**31


def test_forked_workers_have_their_own_torch_streams():
    require("torch")
    code = """
import torch, supersuit_ng as ss
from tests.envs import ParallelWorld
with ss.vectorize(ParallelWorld, 2, 2, start_method="fork") as venv:
    print(len(set(venv.apply(lambda env: torch.rand(1).item()))))
"""
    assert run_python("-c", code).stdout == "2\n"


def test_copies_share_their_list_of_agents():
    env = ss.wrap(ParallelWorld(), ss.CheckSpaces(agents=[A, B]))
    first_copy, second_copy = copies_in(env)
    assert first_copy.agents is second_copy.agents
    assert_same(play(copy.deepcopy(env)), play(env))


class ZeroSum(AECWorld):
    """Each move takes 1 from the other agent, and only `last` tells."""

    def step(self, action):
        mover = self.agent_selection
        super().step(action)
        for agent in self.agents if action is not None else ():
            self._cumulative_rewards[agent] += 1.0 if agent == mover else -1.0


class PaysOnce(AECWorld):
    """Its own `last` gives 1 for the agent's last move, to the first who asks."""

    due = frozenset()

    def step(self, action):
        self.due |= {self.agent_selection} if action is not None else set()
        super().step(action)

    def last(self, observe=True):
        obs, _, *rest = super().last(observe)
        paid, self.due = self.agent_selection in self.due, self.due - {self.agent_selection}
        return obs, float(paid), *rest


@pytest.mark.parametrize(("world", "total"), [(ZeroSum, 0), (PaysOnce, 3)])
@pytest.mark.parametrize(
    "steps", [[], [ss.Flatten()], [ss.ScaleReward(1)], [ss.Flatten(), ss.TimeLimit(9)]]
)
def test_sums_that_only_last_tells(world, total, steps):
    def make():
        return ss.wrap(world(pay=0.0, length=3), steps)

    assert totals(play(make(), 0)) == {A: total, B: total}
    assert ss.rollout(make, num_episodes=1).returns == {A: total, B: total}


def test_a_dead_step_that_is_played_as_a_move_pays_nothing():
    class PlaysOn(AECWorld):
        def _was_dead_step(self, action):
            self._accumulate_rewards()
            self.agent_selection = B if self.agent_selection == A else A

    assert ss.rollout(PlaysOn(length=2), num_episodes=1).returns == {A: 2, B: 2}


def test_all_ends_agents_that_are_no_longer_reported():
    class Silent(ParallelWorld):
        def step(self, actions):
            self.agents = []
            return {}, {}, {"__all__": True}, {}, {}

    assert play(ss.wrap(Silent(), ss.EpisodeStatistics()), 0)[A][-1][2:] == (
        True,
        False,
        {"episode": {"r": 0, "l": 1}},
    )


@both_apis
def test_a_learner_that_leaves_without_a_flag_is_named(api):
    class Drops(WORLDS[api]):
        def step(self, action):
            self.agents, self.agent_selection = [B], B
            return super().step(action if api == "AEC" else {B: 0})

    with pytest.raises(ValueError, match=f"{A}.*without being terminated"):
        env = ss.single_agent(Drops(agents=[A, B]), A)
        env.reset()
        env.step(0)
