"""Time and memory grow no faster than the job, and what is too large is refused at once."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete
from pettingzoo.utils.conversions import parallel_to_aec

import supersuit_ng as ss
from tests.envs import WORLDS, A, B, ParallelWorld, always, box
from tests.helpers import both_apis, every_api, play

HUGE = Discrete(10**10)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_frame_stack_holds_just_its_frames_and_the_two_bounds_of_each_space():
    image = box(0, 255, (200, 200, 3), np.uint8)
    inner = ParallelWorld(image, agents=[A, B])
    tracemalloc.start()
    try:
        env = ss.wrap(inner, ss.FrameStack(4))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 2 * 3.3 * env.observation_space(A).low.nbytes


def test_a_rollout_holds_only_a_few_batches_though_its_episodes_end_apart():
    image = box(0, 255, (84, 84, 4), np.uint8)
    world = partial(ParallelWorld, image, agents=[A], show=always(image.sample()))
    venv = ss.vectorize([partial(world, length=1 + i) for i in range(48)])
    peak = peak_bytes(lambda: ss.rollout(venv, lambda obs: {A: np.zeros(48, int)}, 48))
    assert peak < 12 * 48 * image.low.size


@every_api
@pytest.mark.parametrize("space", [HUGE, Dict(a=HUGE, b=box())])
def test_no_mask_is_built_for_an_env_that_has_none(api, space):
    steps = []
    env = WORLDS[api](None, space, length=2, deaths={B: 1})
    assert peak_bytes(lambda: ss.rollout(env, num_episodes=1, recorder=steps.append)) < 10**7
    masks = steps[0].action_masks if api == "AEC" else next(iter(steps[0].action_masks.values()))
    assert (masks if space is HUGE else masks["a"])[10**10 - 1]


@both_apis
@pytest.mark.parametrize(
    ("spaces", "step"),
    [
        ((HUGE, None), ss.Flatten()),
        ((None, HUGE), ss.AppendPreviousAction()),
        ((None, HUGE), ss.MaskToObservation()),
        ((None, Dict(a=HUGE, b=box())), ss.FlattenAction()),
        ((None, Discrete(3)), ss.PadActions(HUGE)),
    ],
)
def test_what_would_exhaust_the_memory_names_the_limit(api, spaces, step):
    world = WORLDS[api](*spaces, info=lambda *_: {"action_mask": np.ones(3, np.int8)})
    with pytest.raises(ValueError, match="the limit is"):
        play(ss.wrap(world, step))


def test_a_huge_state_names_the_limit():
    with pytest.raises(ValueError, match="the limit is"):
        ss.vectorize(partial(ParallelWorld, HUGE), 1, state="observations")


class Name(str):
    """An agent that counts how often it is looked up or compared."""

    uses = 0

    def __hash__(self):
        Name.uses += 1
        return super().__hash__()

    def __eq__(self, other):
        Name.uses += 1
        return super().__eq__(other)


def crowd(count):
    agents = [Name(f"{team}_{i}") for team in ("red", "blue") for i in range(count // 2)]
    return ParallelWorld(agents=agents, length=1, show=always(np.float32([1])))


def test_the_end_of_a_league_game_costs_in_proportion_to_the_agents():
    def uses(count):
        env = ss.wrap(crowd(count), ss.Opponents({"blue": ss.League({"still": lambda *_: 0})}))
        env.reset(seed=0)
        Name.uses = 0
        env.step(dict.fromkeys(env.agents, 0))
        return Name.uses

    assert uses(200) < 15 * uses(20)


def test_a_random_move_in_turns_costs_in_proportion_to_the_agents():
    def uses_for_each_move(count):
        venv = ss.vectorize_turns(lambda: parallel_to_aec(crowd(count)), 1)
        Name.uses = 0
        ss.rollout(venv, num_episodes=1)
        return Name.uses / count

    assert uses_for_each_move(100) < 15 * uses_for_each_move(10)
