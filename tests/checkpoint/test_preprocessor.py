"""`Preprocessor` gives what the wrapped env gives."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from mpe2 import simple_tag_v4

import supersuit_ng as ss
from tests.catalogue import ENTRIES, doubled_box, halved, same
from tests.catalogue_worlds import build, over
from tests.checkpoint.stacks import Tally
from tests.envs import A, AECWorld, B, C, GymWorld, ParallelWorld, box, rolled, scrambled
from tests.helpers import Seen as Turn
from tests.helpers import assert_same, legal_moves, play, require

NEED_AN_ENV = {"FrameSkip", "BlackDeath", "AgentSlots", "AppendState"}
NEED_AN_ENV |= {"RenderObservation"}


def spaces_of(env):
    agents = env.possible_agents
    return [{a: space(a) for a in agents} for space in (env.observation_space, env.action_space)]


def deployed(trained, bare, classes=(halved, same, doubled_box)):
    play(trained, seed=1)
    ss.freeze(trained)
    return ss.Preprocessor(ss.state_dict(trained), *spaces_of(bare), classes, skip=[])


def assert_plays_alike(env, bare, preprocessor, steps=5):
    choose = legal_moves(env)
    for seed in (0, None):
        expected, infos = env.reset(seed=seed)
        obs, bare_infos = bare.reset(seed=seed)
        assert_same(preprocessor.reset(obs, seed, infos=bare_infos), expected)
        for _ in range(steps):
            actions = {a: choose(a, Turn(expected[a], 0, 0, 0, infos[a])) for a in env.agents}
            obs, rewards, _, _, bare_infos = bare.step(preprocessor.act(copy.deepcopy(actions)))
            expected, _, _, _, infos = env.step(actions)
            assert_same(preprocessor.observe(obs, rewards, infos=bare_infos), expected)
        assert_same(*(getattr(one.unwrapped, "received", None) for one in (env, bare)))


@pytest.mark.sampled(3)
@over(lambda entry: entry.changes != "start" and entry.name != "Opponents", ["Parallel"])
def test_the_catalogue(entry, api):
    env, bare = build(entry, api), build(entry, api, step=lambda env: env)
    if entry.name in NEED_AN_ENV:
        with pytest.raises(ValueError, match=f"{entry.name}.* needs an env"):
            deployed(env, bare)
        return
    preprocessor = deployed(env, bare)
    assert preprocessor.observation_spaces == spaces_of(env)[0]
    assert preprocessor.action_spaces == spaces_of(env)[1]
    assert_plays_alike(env, bare, preprocessor)


def test_a_stack_from_a_vector_env_on_a_real_env(tmp_path):
    inside = ss.TimeLimit(9), ss.PadObservations(), ss.StickyAction(0.3), ss.EpisodeStatistics()
    outside = [
        ss.TeamReward(0.5),
        ss.ScaleReward(3),
        ss.NormalizeReward(),
        ss.AppendPreviousAction(reward=True),
        ss.NormalizeObservation(),
        ss.ObservationNoise(0.1),
        ss.AgentIndicator(),
        ss.FrameStack(2),
        ss.TransformReward(lambda reward: -reward),
    ]
    venv = ss.wrap(ss.vectorize(ss.wrap(simple_tag_v4.parallel_env(), inside), 3), outside)
    ss.rollout(venv, num_episodes=3)
    ss.save_state(venv, tmp_path / "state.npz")
    env, bare = ss.wrap(simple_tag_v4.parallel_env(), inside, outside), simple_tag_v4.parallel_env()
    ss.load_state(env, tmp_path / "state.npz")
    ss.freeze(env)
    backwards = [dict(reversed(own.items())) for own in spaces_of(bare)]
    preprocessor = ss.Preprocessor(tmp_path / "state.npz", *backwards, skip=[])
    preprocessor = pickle.loads(pickle.dumps(preprocessor))
    assert_plays_alike(env, bare, preprocessor)
    with pytest.raises(ValueError, match="pass them to observe"):
        preprocessor.observe(bare.reset()[0])


def test_agents_that_take_turns():
    steps = ss.AppendPreviousAction(reward=True), ss.NormalizeObservation(), ss.FrameStack(3)
    env, bare = ss.wrap(AECWorld(length=4), steps), AECWorld(length=4)
    preprocessor = deployed(env, bare)
    env.reset()
    bare.reset()
    shown = preprocessor.reset({A: bare.observe(A)})
    for action in range(6):
        mover = env.agent_selection
        assert_same(shown, {mover: env.last()[0]})
        env.step(action)
        bare.step(preprocessor.act({mover: action})[mover])
        obs = {bare.agent_selection: bare.observe(bare.agent_selection)}
        shown = preprocessor.observe(obs, bare.rewards)


class Relay(ss.JointModifier):
    def observations(self, observations):
        return {agent: sum(observations.values()) for agent in observations}

    def actions(self, actions):
        return {agent: max(actions.values()) for agent in actions}


def test_users_modifiers_need_their_classes():
    env, bare = ss.wrap(ParallelWorld(show=rolled), Relay(), Tally()), ParallelWorld(show=rolled)
    assert_plays_alike(env, bare, deployed(env, bare, [Relay, Tally]))
    with pytest.raises(ValueError, match=r"Relay: .*classes="):
        deployed(env, bare, [Tally])


def test_one_robot_needs_only_its_own_spaces_unless_a_step_needs_all():
    env = ss.wrap(ParallelWorld(), ss.NormalizeObservation())
    play(env)
    ss.freeze(env)
    own = [{B: by_agent[B]} for by_agent in spaces_of(ParallelWorld())]
    assert_same(ss.Preprocessor(ss.state_dict(env), *own).reset({B: [11]})[B], env.reset()[0][B])
    with pytest.raises(ValueError, match="AgentIndicator needs the spaces of all"):
        ss.Preprocessor(ss.state_dict(ss.wrap(env, ENTRIES["indicator"].step)), *own)


def test_other_libraries_wrappers_are_refused_unless_they_only_watch():
    bare = GymWorld()
    spaces = {"agent_0": bare.observation_space}, {"agent_0": bare.action_space}
    watched = gymnasium.wrappers.RecordEpisodeStatistics(ss.wrap(bare, ss.FrameStack(2)))
    shown = ss.Preprocessor(ss.state_dict(watched), *spaces).reset({"agent_0": np.ones(1)})
    assert shown["agent_0"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="NormalizeObservation: a wrapper from gymnasium"):
        ss.Preprocessor(ss.state_dict(gymnasium.wrappers.NormalizeObservation(bare)), *spaces)


def test_mistakes_are_named():
    state, spaces = ss.state_dict(ss.wrap(ParallelWorld(), ss.FrameStack(2))), spaces_of(AECWorld())
    preprocessor = ss.Preprocessor(state, *spaces)
    with pytest.raises(RuntimeError, match="reset"):
        preprocessor.act({A: 0})
    with pytest.raises(ValueError, match="green"):
        preprocessor.reset({"green": [1]})
    with pytest.raises(TypeError, match="dict by agent"):
        preprocessor.reset(np.ones(1))
    with pytest.raises(ValueError, match="shape"):
        preprocessor.reset({A: np.ones(3)})
    with pytest.raises(TypeError, match="dict by agent"):
        ss.Preprocessor(state, spaces[0][A], spaces[1][A])
    with pytest.raises(ValueError, match=r"is for 'red_0', 'blue_0', not .'green'"):
        ss.Preprocessor(state, {"green": spaces[0][A]}, {"green": spaces[1][A]})


def only(agents, env):
    return [{agent: own[agent] for agent in agents} for own in spaces_of(env)]


def trained_state(env):
    ss.rollout(env, num_episodes=2)
    ss.freeze(env)
    return ss.state_dict(env)


def trio():
    return ParallelWorld(agents=(A, B, C), length=5)


def test_steps_inside_opponents_know_all_agents_and_those_outside_only_the_learners():
    steps = ss.AgentIndicator(), ss.Opponents({"red": "random"}), ss.AgentIndicator()
    env = ss.wrap(trio(), steps, ss.NormalizeObservation())
    preprocessor = ss.Preprocessor(trained_state(env), *spaces_of(trio()))
    shown = preprocessor.reset(trio().reset()[0])
    assert_same({B: shown[B], C: shown[C]}, env.reset()[0])
    assert shown[A].tolist() == [1, 100, 0, 0]


@pytest.mark.parametrize("names", [{B: B}, {B: B, C: C}, {"agent_0": B}])
def test_the_learner_of_single_agent_is_deployed_in_any_of_its_seats(names):
    steps = ss.NormalizeObservation(shared=False), ss.FrameStack(2)
    env = ss.wrap(ss.single_agent(trio(), [B, C]), steps)
    spaces = [{name: own[seat] for name, seat in names.items()} for own in spaces_of(trio())]
    preprocessor = ss.Preprocessor(trained_state(env), *spaces)
    expected = env.reset(seed=0)[0]
    raw = trio().reset()[0][env.unwrapped.agent]
    assert_same(preprocessor.reset(dict.fromkeys(names, raw)), dict.fromkeys(names, expected))


def test_one_team_is_deployed_with_its_own_steps():
    steps = [ss.NormalizeObservation(agents=[team]) for team in ("red", "blue")]
    env = ss.wrap(trio(), steps, ss.AgentIndicator(agents=["blue"]))
    preprocessor = ss.Preprocessor(trained_state(env), *only([B, C], trio()))
    raw, expected = trio().reset()[0], env.reset()[0]
    assert_same(preprocessor.reset({B: raw[B], C: raw[C]}), {B: expected[B], C: expected[C]})


def test_a_larger_team_needs_shared_statistics_and_no_marks():
    def larger(*steps):
        env = ss.wrap(ParallelWorld(length=5), steps)
        return env, ss.Preprocessor(trained_state(env), *spaces_of(trio()))

    env, preprocessor = larger(ss.NormalizeObservation())
    assert_same(preprocessor.reset({C: np.float32([1])})[C], env.reset()[0][A])
    with pytest.raises(ValueError, match=f"but none for .*{C}"):
        larger(ss.NormalizeObservation(shared=False))
    with pytest.raises(ValueError, match="AgentIndicator needs the spaces"):
        larger(ss.AgentIndicator())


class StopWhenLosing(ss.Modifier):
    def reset(self):
        self.score = 0

    def reward(self, reward):
        self.score += reward
        return reward

    def action(self, action):
        return 0 if self.score < 0 else action


def test_reward_wrappers_are_kept_if_an_action_may_depend_on_them():
    env, bare = ss.wrap(ParallelWorld(), ss.ScaleReward(-1), StopWhenLosing()), ParallelWorld()
    preprocessor = deployed(env, bare, [StopWhenLosing])
    assert_plays_alike(env, bare, preprocessor)
    assert preprocessor.act({A: 7}) == {A: 0}
    with pytest.raises(ValueError, match="StopWhenLosing reads the rewards"):
        preprocessor.observe(bare.reset()[0])


def test_a_foreign_reward_normaliser_is_skipped_unless_rewards_are_shown():
    bare = GymWorld()
    spaces = {"agent_0": bare.observation_space}, {"agent_0": bare.action_space}
    env = ss.wrap(bare, gymnasium.wrappers.NormalizeReward, ss.FrameStack(2))
    shown = ss.Preprocessor(ss.state_dict(env), *spaces).reset({"agent_0": np.ones(1)})
    assert shown["agent_0"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="NormalizeReward: a wrapper from gymnasium"):
        ss.Preprocessor(ss.state_dict(ss.wrap(env, ss.AppendPreviousAction(True))), *spaces)


def test_the_checkpoint_of_a_cnn_models_env_is_deployed():
    sb3 = require("stable_baselines3")
    bare = ParallelWorld(box(0, 255, (36, 36, 3), np.uint8), show=scrambled)
    env = ss.to_sb3(ss.wrap(ss.vectorize(bare, 1), ss.Grayscale(), ss.FrameStack(2)))
    model = sb3.PPO("CnnPolicy", sb3.common.vec_env.VecNormalize(env, norm_obs=False), device="cpu")
    preprocessor = ss.Preprocessor(ss.state_dict(model.get_env()), *spaces_of(bare))
    shown = preprocessor.reset(bare.reset()[0])[A]
    expected = model.predict(model.get_env().reset(), deterministic=True)[0][0]
    assert model.predict(shown, deterministic=True)[0] == expected
    assert shown.shape == (36, 36, 2)


def test_steps_that_imitate_the_world_are_skipped_and_others_by_name():
    steps = ss.ObservationNoise(5), ss.StickyAction(0.999), ss.FrameStack(2)
    state, spaces = ss.state_dict(ss.wrap(ParallelWorld(), steps)), spaces_of(ParallelWorld())
    preprocessor = ss.Preprocessor(state, *spaces)
    assert preprocessor.reset({A: [7]})[A].tolist() == [7, 7]
    assert [preprocessor.act({A: action})[A] for action in range(3)] == [0, 1, 2]
    state = ss.state_dict(ss.wrap(ParallelWorld(), ss.FrameSkip(2), ss.FrameStack(2)))
    with pytest.raises(ValueError, match=r"FrameSkip: it needs an env.*skip=\["):
        ss.Preprocessor(state, *spaces)
    assert ss.Preprocessor(state, *spaces, skip=["FrameSkip"]).reset({A: [7]})[A].shape == (2,)
    with pytest.raises(ValueError, match=r"skip names .*Frameskip"):
        ss.Preprocessor(state, *spaces, skip=["Frameskip"])
