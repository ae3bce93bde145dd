"""What is printed about an env with many agents stays short."""

import re

import numpy as np
import pytest

import supersuit_ng as ss
from tests.envs import ParallelWorld

AGENTS = [f"{team}_{number}" for team in ("red", "blue") for number in range(81)]
LISTED = "['red_0', 'red_1', 'red_2', ..., 'blue_80'] (162 in all)"


def battle():
    return ParallelWorld(agents=AGENTS)


def test_a_vector_env_shows_the_first_agents_and_the_last():
    assert repr(ss.vectorize(battle, 2)) == f"VectorEnv(num_envs=2, agents={LISTED})"


def test_a_rollout_and_a_description_take_a_few_lines(capsys):
    print(ss.rollout(battle, num_episodes=2))
    ss.describe(battle())
    assert len(capsys.readouterr().out.splitlines()) < 10


def test_wrong_keys_are_named_although_the_list_of_agents_is_cut():
    venv = ss.vectorize(battle, 2)
    venv.reset(seed=0)
    actions = {agent.replace("red_40", "rde_40"): np.zeros(2, int) for agent in AGENTS}
    with pytest.raises(ValueError, match="actions must be") as error:
        venv.step(actions)
    assert str(error.value).endswith(f"{LISTED}. Missing: ['red_40']. Unknown: ['rde_40']")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: ss.wrap(battle(), ss.ClipReward(agents=["green_0"])),
        lambda: ss.vectorize(battle, 1, groups={"one": ["red_0"]}),
        lambda: ss.vectorize(battle, 1).action_space("green_0"),
        lambda: ss.vectorize([battle, ParallelWorld]),
        lambda: ss.rollout(battle, {"red_0": "random"}, num_episodes=1),
        lambda: ss.single_agent(battle(), "red_0", {"blue_0": "random"}),
        lambda: ss.load_state_dict(
            ss.wrap(battle(), ss.NormalizeObservation(shared=False)),
            ss.state_dict(ss.wrap(ParallelWorld(), ss.NormalizeObservation(shared=False))),
        ),
    ],
)
def test_an_error_does_not_list_every_agent(mistake):
    with pytest.raises((KeyError, ValueError), match="in all") as error:
        mistake()
    assert len(re.findall(r"(red|blue)_\d", str(error.value))) <= 10
