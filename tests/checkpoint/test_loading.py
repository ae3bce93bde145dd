"""What a checkpoint holds beside running statistics, and what loading compares."""

import copy
import stat
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Dict
from pettingzoo.utils.wrappers import BaseParallelWrapper

import supersuit_ng as ss
from tests.checkpoint.stacks import Tally, stack, trained
from tests.envs import WORLDS, A, AECWorld, B, C, GymWorld, ParallelWorld, box, rolled
from tests.helpers import assert_same, first, play, posix_only, require
from tests.vector.helpers import TroubledWorld, kill_worker_of, zeros
from tests.vector.normalised_envs import advance


def rolling(*steps, api="Parallel", **settings):
    settings = {"show": rolled, "length": 6, "pay": lambda agent, t: float(t), **settings}
    return ss.wrap(WORLDS[api](**settings), *steps)


def curriculum_venv():
    venv = ss.vectorize(stack, 2, sync_every=4)
    venv.set_reset_options(lambda env_id, episode: {"level": episode})
    return ss.wrap(venv, ss.ScaleReward(2))


def test_a_file_of_format_version_2_opens():
    """Written by release 0.3.0 from `curriculum_venv()`. Never write it again.

    Both envs were reset and took 4 steps, and then env 1 took 2 more.
    """
    path = Path(__file__).with_name("version_2.npz")
    venv = curriculum_venv()
    ss.load_state(venv, path)
    tallies = venv.apply(lambda env: ss.state_dict(env)["learned"][0]["state"])
    totals = [own["'red_0' observation['a']"]["total"].item() for own in tallies]
    assert totals == [1 + 2 + 3 + 4 + 1 + 2, 2 * (1 + 2 + 3 + 4) + 1]
    statistics = ss.state_dict(venv)["learned"][1]["state"]["shared"]
    assert statistics["'red_0': observation['a'] of shape (1,)"]["count"] == 6 + 9
    venv.reset()
    assert venv.get_attr("options") == [{"level": 2}, {"level": 3}]
    assert ss.to_config(path)[-1] == {"wrapper": "ScaleReward", "scale": 2, "agents": None}


def doubled(obs, space):
    return obs * 2


def lambda_stack():
    return ss.wrap(
        ss.observation_lambda_v0(ParallelWorld(), doubled), Tally(), ss.NormalizeReward()
    )


def test_format_2_knows_neither_a_lambda_wrappers_function_nor_whose_a_class_is():
    state = ss.state_dict(lambda_stack()) | {"format": 2}
    state["config"][0]["function"] = {"object": "UserFunction"}
    del state["config"][1]["own class"]
    ss.load_state_dict(env := lambda_stack(), state)
    assert_same(ss.state_dict(env)["learned"], state["learned"])


def test_a_file_of_format_version_3_opens():
    """Written by release 0.4.0 from `lambda_stack()` after a reset. Never write it again."""
    path = Path(__file__).with_name("version_3.npz")
    ss.load_state(env := lambda_stack(), path)
    assert ss.state_dict(env)["learned"][0]["state"]["'red_0'"]["total"] == 2
    assert ss.to_config(path)[:2] == ss.to_config(env)[:2]
    assert ss.to_config(path)[0]["function"] == {"object": "doubled"}


def test_a_state_dict_of_format_1_opens_whatever_the_arguments():
    state = {key: ss.state_dict(trained())[key] for key in ("stack", "learned")}
    world = ParallelWorld(Dict(a=box(), b=box()))
    steps = Tally(), ss.FrameSkip(2), ss.NormalizeObservation(5), ss.NormalizeReward()
    for target in (ss.wrap(world, steps), ss.vectorize(stack, 2)):
        ss.load_state_dict(target, state)
        assert_same(ss.state_dict(target)["learned"], state["learned"])
    with pytest.raises(ValueError, match="format 1"):
        ss.to_config(state)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    ("saved", "other", "cause"),
    [
        (ss.ScaleReward(1), ss.ScaleReward(100), "ScaleReward with scale=1, but .* scale=100"),
        (ss.FrameSkip(2), ss.FrameSkip(3), "FrameSkip"),
        (ss.TransformReward(abs), ss.TransformReward(float), "abs"),
        (ss.ClipReward(agents=[A]), ss.ClipReward(), "agents"),
    ],
)
def test_arguments_are_compared_unless_not_strict(saved, other, cause, vectorized):
    play(source := rolling(saved, ss.NormalizeReward()))
    target = rolling(other, ss.NormalizeReward())
    target = ss.vectorize(target, 2) if vectorized else target
    before = ss.state_dict(target)
    with pytest.raises(ValueError, match=cause):
        ss.load_state_dict(target, ss.state_dict(source))
    assert_same(ss.state_dict(target), before)
    ss.load_state_dict(target, ss.state_dict(source), strict=False)
    assert_same(ss.state_dict(target)["learned"], ss.state_dict(source)["learned"])


def test_the_same_arguments_may_be_written_in_other_ways():
    saved = ss.FrameStack(2), ss.Cast("float64"), ss.Opponents({B: "random"})
    other = ss.FrameStack(size=np.int64(2)), ss.Cast(np.float64), ss.Opponents({B: lambda o, a: 0})
    play(source := rolling(ss.NormalizeObservation(), saved))
    target = rolling(BaseParallelWrapper, ss.NormalizeObservation(clip=None), other)
    ss.load_state_dict(target, ss.state_dict(source))
    assert_same(ss.state_dict(target)["learned"], ss.state_dict(source)["learned"])


def test_each_envs_own_arguments_are_compared():
    def build(*factors):
        return ss.vectorize([rolling(ss.ScaleReward(factor)) for factor in factors])

    ss.load_state_dict(build(1, 2), ss.state_dict(build(1, 2)))
    with pytest.raises(ValueError, match="scale=2"):
        ss.load_state_dict(build(1, 3), ss.state_dict(build(1, 2)))


def test_only_the_reward_normaliser_may_be_left_out():
    play(source := rolling(ss.NormalizeReward(), ss.NormalizeObservation()))
    state = ss.state_dict(source)
    target = rolling(ss.NormalizeObservation())
    with pytest.raises(ValueError, match="strict=False"):
        ss.load_state_dict(target, state)
    ss.load_state_dict(target, state, strict=False)
    assert_same(first(target), first(source))
    with pytest.raises(ValueError, match="Keep the wrappers that learn"):
        ss.load_state_dict(rolling(ss.NormalizeReward()), state, strict=False)
    with pytest.raises(ValueError, match="Keep the wrappers that learn"):
        ss.load_state_dict(source, ss.state_dict(target), strict=False)


def run(venv, steps):
    is_aec = venv.api == "AEC"
    results = [venv.step([0] * venv.num_envs if is_aec else zeros(venv)) for _ in range(steps)]
    return [(r.observations, r.rewards) if is_aec else r[:2] for r in results]


@pytest.mark.sampled(3)
@pytest.mark.parametrize("api", ["Parallel", "AEC"])
@pytest.mark.parametrize("where", ["inside", "outside"])
@pytest.mark.parametrize("sync_every", ["auto", 7, None])
def test_saving_changes_nothing_and_loading_gives_the_same_run(api, where, sync_every, tmp_path):
    def build():
        steps = ss.NormalizeObservation(), ss.NormalizeReward()
        vectorize = ss.vectorize_turns if api == "AEC" else ss.vectorize
        env = rolling(*steps if where == "inside" else (), api=api)
        venv = vectorize(env, 3, sync_every=sync_every)
        return ss.wrap(venv, steps) if where == "outside" else venv

    saved, untouched, loaded = build(), build(), build()
    for venv in (saved, untouched):
        venv.reset(seed=0)
        run(venv, 11)
    ss.save_state(saved, tmp_path / "state.npz")
    ss.load_state(loaded, tmp_path / "state.npz")
    assert_same(ss.state_dict(loaded), ss.state_dict(saved))
    for venv in (saved, untouched, loaded):
        venv.reset(seed=5)
    expected = run(untouched, 40)
    assert_same(run(saved, 40), expected)
    assert_same(run(loaded, 40), expected)


def test_a_turn_that_a_reset_cuts_short_counts_after_loading_too():
    old, new = (rolling(ss.NormalizeReward(), api="AEC") for _ in range(2))
    play(old, limit=5)
    ss.load_state_dict(new, ss.state_dict(old))
    assert_same(play(new), play(old))


class Count(ss.Modifier):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return self.steps

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


@pytest.mark.parametrize("where", ["inside", "outside"])
def test_each_env_gets_its_own_state_back(anywhere, where):
    def build(num_envs):
        if where == "inside":
            return anywhere(lambda: ss.wrap(ParallelWorld(), Count()), num_envs)
        return ss.wrap(anywhere(ParallelWorld, num_envs), Count())

    def next_rewards(num_envs):
        ss.load_state_dict(venv := build(num_envs), ss.state_dict(saved))
        venv.reset()
        return venv.step(zeros(venv))[1][A].tolist()

    saved = build(2)
    saved.reset()
    saved.step(zeros(saved))
    saved.step(zeros(saved, 1), [1])
    assert next_rewards(2) == [2, 3]
    assert next_rewards(3) == [2, 2, 2]


def test_a_restarted_env_starts_from_its_own_loaded_state(on_workers):
    saved = ss.vectorize(lambda: ss.wrap(ParallelWorld(), Count()), 2)
    saved.reset()
    saved.step(zeros(saved, 1), [1])
    venv = on_workers(lambda: ss.wrap(TroubledWorld(), Count()), 2, on_failure="restart")
    ss.load_state_dict(venv, ss.state_dict(saved))
    kill_worker_of(venv, 1)
    venv.reset()
    assert venv.step(zeros(venv))[1][A].tolist() == [1, 2]


def test_a_curriculum_goes_on_with_any_number_of_envs(anywhere):
    def build(num_envs):
        venv = anywhere(lambda: ParallelWorld(length=2), num_envs)
        venv.set_reset_options(lambda env_id, episode: {"level": episode})
        return venv

    old, new = build(2), build(3)
    old.reset()
    advance(old, 6)
    ss.load_state_dict(new, ss.state_dict(old))
    new.reset()
    assert new.get_attr("options") == [{"level": 4}] * 3


class Visits(BaseParallelWrapper):
    visits = 0
    frozen = False

    def step(self, actions):
        self.visits += not self.frozen
        return self.env.step(actions)

    def state_dict(self):
        return {"visits": self.visits}

    def load_state_dict(self, state):
        self.visits = None
        self.visits = int(state["visits"])


def test_any_layer_with_a_state_dict_is_saved_and_frozen():
    old, new = (rolling(ss.Flatten(), Visits, ss.Flatten()) for _ in range(2))
    play(old)
    state = ss.state_dict(old)
    ss.load_state_dict(new, state)
    ss.freeze(new)
    play(new)
    assert new.visits == 6
    state["learned"][0]["state"]["shared"]["visits"] = "many"
    with pytest.raises(ValueError, match="does not fit this env's Visits"):
        ss.load_state_dict(new, state)
    assert new.visits == 6
    without = rolling(ss.Flatten(), ss.Flatten())
    for source, target in ((old, without), (without, new)):
        with pytest.raises(ValueError, match="strict=False"):
            ss.load_state_dict(target, ss.state_dict(source))
        ss.load_state_dict(target, ss.state_dict(source), strict=False)


def test_a_layers_tensors_are_saved(tmp_path):
    torch = require("torch")

    class Curiosity(BaseParallelWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.network = torch.nn.Linear(2, 2)

        def state_dict(self):
            return self.network.state_dict()

        def load_state_dict(self, state):
            self.network.load_state_dict(state)

    old, new = Curiosity(ParallelWorld()), Curiosity(ParallelWorld())
    ss.save_state(old, tmp_path / "state.npz")
    ss.load_state(new, tmp_path / "state.npz")
    assert torch.equal(new.network.weight, old.network.weight)


def gymnasiums():
    wrappers = gymnasium.wrappers
    return rolling(wrappers.NormalizeObservation, wrappers.NormalizeReward, api="Gymnasium")


def test_gymnasiums_normalisers_are_saved_frozen_and_paused(tmp_path):
    old, new = gymnasiums(), gymnasiums()
    play(old)
    ss.save_state(old, tmp_path / "state.npz")
    ss.load_state(new, tmp_path / "state.npz")
    assert_same(play(new), play(old))
    count = new.env.obs_rms.count
    ss.rollout(new, lambda obs: {a: [0] for a in obs}, 2)
    assert new.env.obs_rms.count == count and new.update_running_mean
    ss.freeze(new)
    play(new)
    assert new.env.obs_rms.count == count
    ss.unfreeze(new)
    play(new)
    assert new.env.obs_rms.count > count
    other = rolling(ss.NormalizeObservation(), ss.NormalizeReward(), api="Gymnasium")
    with pytest.raises(ValueError, match="does not fit"):
        ss.load_state(other, tmp_path / "state.npz", strict=False)


def test_so_are_those_inside_each_env(anywhere):
    old, new = anywhere(gymnasiums, 2), anywhere(gymnasiums, 2)
    old.reset(seed=0)
    run(old, 4)
    ss.load_state_dict(new, ss.state_dict(old))
    ss.freeze(new)
    new.reset()
    assert_same(new.get_attr("obs_rms.mean"), old.get_attr("obs_rms.mean"))


@pytest.mark.parametrize("library", ["gymnasium", "sb3"])
def test_and_those_round_an_adapter(library, tmp_path):
    def build():
        venv = ss.vectorize(rolling(api="Gymnasium"), 2)
        if library == "sb3":
            return require("stable_baselines3.common.vec_env").VecNormalize(ss.to_sb3(venv))
        envs = ss.to_gymnasium(venv.with_autoreset("NextStep"))
        return gymnasium.wrappers.vector.NormalizeObservation(envs)

    old, new = build(), build()
    old.reset()
    old.step(np.zeros(2, int))
    ss.save_state(old, tmp_path / "state.npz")
    ss.load_state(new, tmp_path / "state.npz")
    ss.freeze(new)
    new.reset()
    assert_same(vars(new.obs_rms), vars(old.obs_rms))


def test_the_arguments_of_sb3s_normaliser_are_compared_and_it_has_no_agents():
    vec_env = require("stable_baselines3.common.vec_env")

    def build(**arguments):
        return vec_env.VecNormalize(ss.to_sb3(ss.vectorize(ParallelWorld, 1)), **arguments)

    state = ss.state_dict(build())
    ss.load_state_dict(build(training=False), state)
    with pytest.raises(ValueError, match="gamma"):
        ss.load_state_dict(build(gamma=0.5), state)
    with pytest.raises(ValueError, match="VecNormalize has no statistics by agent"):
        ss.load_state_dict(build(), state, agents=[A])


def test_agents_in_another_order_are_refused_if_they_have_marks():
    ss.load_state_dict(rolling(agents=(B, A)), ss.state_dict(rolling()))
    with pytest.raises(ValueError, match="another order"):
        marks = ss.AgentIndicator()
        ss.load_state_dict(rolling(marks, agents=(B, A)), ss.state_dict(rolling(marks)))


def test_a_normaliser_that_we_cannot_freeze_is_named():
    class Whitening(gymnasium.Wrapper):
        def __init__(self, env):
            super().__init__(env)
            self.seen = gymnasium.wrappers.utils.RunningMeanStd()

    with pytest.raises(ValueError, match="Whitening"):
        ss.freeze(Whitening(GymWorld()))


def test_format_1_tells_of_a_normaliser_that_it_lacks():
    with pytest.warns(UserWarning, match="nothing for NormalizeReward") as caught:
        env = gymnasium.wrappers.NormalizeReward(GymWorld())
        ss.load_state_dict(env, {"stack": [], "learned": []})
    assert caught[0].filename == __file__


def teams(level, *steps):
    def show(world, agent):
        return np.float32([level + world.t])

    return rolling(*steps, agents=(A, B, C), show=show)


@pytest.mark.parametrize("form", ["env", "inside", "outside"])
def test_two_teams_come_from_two_runs(form, tmp_path):
    steps = Tally(), ss.NormalizeObservation(shared=False)
    steps += (ss.NormalizeReward(shared=True, agents=["blue"]),)
    for level in (10, 20):
        play(source := teams(level, steps))
        ss.save_state(source, tmp_path / f"{level}.npz")
    target = {
        "env": lambda: teams(0, steps),
        "inside": lambda: ss.vectorize(teams(0, steps), 2),
        "outside": lambda: ss.wrap(ss.vectorize(teams(0), 2), steps),
    }[form]()
    ss.load_state(target, tmp_path / "10.npz", agents=[A])
    ss.load_state(target, tmp_path / "20.npz", agents=["blue"])
    tally, observations, rewards = (entry["state"] for entry in ss.state_dict(target)["learned"])
    assert [own["total"].item() for own in tally.values()] == [7 * 13, 7 * 23, 7 * 23]
    assert [own["mean"].item() for own in observations["shared"].values()] == [13, 23, 23]
    assert [own["count"] for own in rewards["shared"].values()] == [12]


@pytest.mark.parametrize(
    ("agents", "cause"),
    [([A], "shares .* shared=False"), (["green"], "names .'green'")],
)
def test_agents_that_have_no_statistics_of_their_own_are_refused(agents, cause):
    env = teams(0, ss.NormalizeObservation())
    with pytest.raises(ValueError, match=cause):
        ss.load_state_dict(env, ss.state_dict(env), agents=agents)


def test_a_team_loads_from_a_run_in_which_the_others_were_opponents():
    step = ss.NormalizeObservation(shared=False)
    play(source := teams(10, ss.Opponents({"blue": "random"}), step))
    target = teams(0, step)
    ss.load_state_dict(target, ss.state_dict(source), strict=False, agents=[A])
    statistics = ss.state_dict(target)["learned"][0]["state"]["shared"]
    assert [own["count"] for own in statistics.values()] == [7, 0, 0]
    with pytest.raises(ValueError, match=r"nothing for .*blue"):
        ss.load_state_dict(target, ss.state_dict(source), strict=False, agents=[B])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda state: state.update(format=4),
        lambda state: state.update(config=[{}]),
        lambda state: state.update(by_env=[{}, {}]),
        lambda state: state.update(resets=[-1]),
        lambda state: state["sync"].pop("fresh"),
        lambda state: state["sync"]["totals"].update(junk=3),
    ],
)
def test_a_damaged_state_changes_nothing(spoil):
    source, target = curriculum_venv(), curriculum_venv()
    source.reset()
    advance(source, 2)
    state, before = copy.deepcopy(ss.state_dict(source)), ss.state_dict(target)
    spoil(state)
    with pytest.raises(ValueError, match="state"):
        ss.load_state_dict(target, state)
    assert_same(ss.state_dict(target), before)


@posix_only
def test_a_path_may_start_at_home_and_a_file_keeps_its_mode(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    env = ss.wrap(AECWorld(), ss.Flatten())
    ss.save_state(env, "~/run/state.npz")
    (path := tmp_path / "run" / "state.npz").chmod(0o640)
    ss.save_state(env, Path("~/run/state.npz"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    ss.load_state(env, "~/run/state.npz")
    assert ss.to_config("~/run/state.npz") == ss.to_config(env)


class Curriculum(ParallelWorld):
    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]


def test_a_bare_envs_own_state_is_saved_too():
    saved, loaded = (ss.wrap(Curriculum(), ss.Flatten()) for _ in range(2))
    saved.unwrapped.level = 8
    ss.load_state_dict(loaded, ss.state_dict(saved))
    assert loaded.unwrapped.level == 8
