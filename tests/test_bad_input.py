"""Bad arguments and unfit envs are refused, with an error that names the cause."""

import inspect
import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text

import supersuit_ng as ss
from supersuit_ng.modifiers.core.base import BaseModifier
from supersuit_ng.wrappers.flow.base import FlowWrapper
from tests.envs import A, AECWorld, B, GymWorld, ParallelWorld, always, box, masked


def on_actions(space, step):
    return ss.wrap(ParallelWorld(act_space=space), step)


def rows():
    return ss.to_gymnasium(ss.vectorize(ParallelWorld, 2))


def normalised_state(state):
    env = ParallelWorld()
    env.state = lambda: state
    env = ss.wrap(env, ss.NormalizeState())
    env.reset()
    return env.state()


def without_state_space():
    env = ParallelWorld()
    del env.state_space
    return env


class NoSpaces(ss.JointModifier):
    def observation_spaces(self, spaces):
        return dict.fromkeys(spaces, (3,))


REFUSED = {
    "scale must be a number": lambda: ss.ScaleReward("2"),
    "bounds must be numbers": lambda: ss.ClipObservation("low", "high"),
    "scale must not be 0": lambda: ss.scale_actions_v0(ParallelWorld(act_space=box()), 0),
    "groups must be 'type' or a dict": lambda: ss.vectorize(ParallelWorld, 1, groups="team"),
    "is in groups 'x' and 'y'": lambda: ss.vectorize(
        ParallelWorld, 1, groups={"x": [A, B], "y": [A]}
    ),
    "actor_options is for backend='ray'": lambda: ss.vectorize(
        ParallelWorld, 1, 1, actor_options={}
    ),
    "start_method is for backend='queue'": lambda: ss.vectorize(
        ParallelWorld, 1, 1, backend="ray", start_method="spawn"
    ),
    "possible_agents is empty": lambda: ss.vectorize(lambda: ParallelWorld(agents=[]), 1),
    "has no agents after its reset": lambda: ss.vectorize(
        lambda: ParallelWorld(joins={A: 1, B: 1}), 1
    ).reset(),
    "got no observation": lambda: ss.vectorize(lambda: ParallelWorld(show=always(None)), 1).reset(),
    "1 seeds were given for 2 envs": lambda: ss.vectorize(ParallelWorld, 2).reset(seed=[1]),
    "2 seeds were given for 4 rows": lambda: rows().reset(seed=[1, 2]),
    "2 values were given for 4 rows": lambda: rows().set_attr("level", [1, 2]),
    "reset_mask must be 4 bools": lambda: rows().reset(options={"reset_mask": [True]}),
    "takes what vectorize returns": lambda: ss.to_gymnasium(ParallelWorld()),
    "reset the vector env first": lambda: ss.vectorize_aec_env_v0(AECWorld(), 1).last(),
    "can't concatenate": lambda: ss.concat_vec_envs_v1(AECWorld(), 2),
    "expected an env, one of": lambda: ss.state_dict("env"),
    "classes takes classes and named functions": lambda: ss.from_config([], [lambda x: x]),
    "classes has two that are named": lambda: ss.from_config(
        [], [type("Twin", (), {}), type("Twin", (), {})]
    ),
    "recorder must be a function": lambda: ss.rollout(
        ParallelWorld(), num_episodes=1, recorder="file"
    ),
    "its bounds must be finite": lambda: on_actions(Box(-np.inf, 1), ss.RescaleAction(-1, 1)),
    "give one number of bins, or 3": lambda: on_actions(
        box(shape=(3,)), ss.DiscretizeAction([2, 2])
    ),
    "int64 can't count": lambda: on_actions(box(shape=(64,)), ss.DiscretizeAction(2)),
    "it needs .* parts": lambda: on_actions(Dict(say=Text(3)), ss.FlattenAction()),
    "only discrete actions have masks": lambda: on_actions(box(), ss.MaskToObservation()),
    "has an action_mask already": lambda: ss.wrap(
        ParallelWorld(masked(2), Discrete(2)), ss.MaskToObservation()
    ),
    "needs a state_space": lambda: ss.wrap(without_state_space(), ss.AppendState()),
    "can't take the state .* NaN": lambda: normalised_state(np.float32([0, np.nan])),
    r"can't take the state for Box.*\(3,\)": lambda: normalised_state(np.zeros(3, np.float32)),
    "RenderObservation expects frames of": lambda: ss.wrap(
        ParallelWorld(), ss.RenderObservation(shape=(4, 4, 3))
    ).reset(),
    "NoSpaces": lambda: ss.wrap(ParallelWorld(), NoSpaces()).observation_space(A),
    "AgentIndicator": lambda: ss.wrap(ss.vectorize(GymWorld, 1), ss.AgentIndicator()),
}


@pytest.mark.parametrize("message", REFUSED)
def test_it_is_refused(message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        REFUSED[message]()


@pytest.mark.parametrize(
    ("state", "message"),
    [({"when": object()}, "object"), ({"deep": json.loads("[" * 99 + "]" * 99)}, "nested at most")],
)
def test_a_state_that_no_file_can_hold_leaves_the_old_file(state, message, tmp_path):
    class Keeper(ss.Modifier):
        def state_dict(self):
            return state

    path = tmp_path / "wrappers.npz"
    path.write_bytes(b"old")
    with pytest.raises((TypeError, ValueError), match=message):
        env = ss.wrap(ParallelWorld(), Keeper())
        env.reset()
        ss.save_state(env, path)
    assert path.read_bytes() == b"old"


def options_that_are_flags():
    for name in ss.__all__:
        kind = getattr(ss, name)
        if isinstance(kind, type) and issubclass(kind, (BaseModifier, FlowWrapper)):
            parameters = inspect.signature(kind.__init__).parameters.values()
            yield from ((name, own.name) for own in parameters if isinstance(own.default, bool))


@pytest.mark.parametrize(("name", "option"), list(options_that_are_flags()))
def test_the_text_false_switches_nothing_on(name, option):
    needed = {"Opponents": [{}], "DiscretizeAction": [3]}.get(name, [])
    with pytest.raises(TypeError, match=f"{option} must be True or False, not 'false'"):
        getattr(ss, name)(*needed, **{option: "false"})
    assert repr(getattr(ss, name)(*needed, **{option: np.True_})).startswith(name)
