"""Several Stable-Baselines3 envs over one vector env, and the training of all their models."""

import contextlib
import warnings
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from .._util.extras import import_extra
from .._util.names import short_list
from ..spaces.values import ResetOptions
from ..vector.env import VectorEnv, VectorStep
from ..vector.outer_layers import vector_layers
from .paused_calls import PausedCall, stop_all
from .rows import Rows, RowStep
from .sb3_vec_env import SB3Adapter


class Teams:
    """The vector env that some teams share. Only `learn_together` steps it."""

    def __init__(self, venv: VectorEnv) -> None:
        self.venv = venv if venv.grouped else venv.with_groups("type")
        self.envs = {team: SB3Adapter(TeamRows(self, team)) for team in self.venv.members}
        self.learners: dict[Any, PausedCall] = {}
        """The `learn` of each team's model, while `learn_together` runs."""
        self.has_stepped = False
        """Whether that has taken a step, after which no team may ask for a reset."""
        self._left_off: object = None
        """Where the vector env and the models stood when it last ended well."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"learners": {}}  # A copy that a callback makes is not in training.

    def learn(
        self,
        models: Mapping[Any, Any],
        steps: int,
        callbacks: Mapping[Any, Any],
        progress: bool,
    ) -> None:
        """Have each model run until it needs a step, take that step for all, and so on."""
        if self.learners:
            raise RuntimeError("learn_together is training these teams already")
        with _progress_bar(steps, progress) as count_step:
            if self._left_off != self._position(models):
                self._reset(models)
            self._left_off = None
            self.has_stepped = False
            self.learners = {
                team: PausedCall(partial(_learn, models[team], team, steps, callbacks.get(team)))
                for team in self.envs
            }
            try:
                went_on = self._play(steps, count_step)
            finally:
                try:
                    stop_all(self.learners.values())
                finally:
                    learners = self.learners
                    self.learners = {}
        for learner in learners.values():
            learner.raise_any_error()
        self._left_off = self._position(models) if went_on else None

    def _position(self, models: Mapping[Any, Any]) -> object:
        own = [(models[t].num_timesteps, models[t]._last_obs is None) for t in self.envs]  # noqa: SLF001
        return self.venv.results_received, own

    def _reset(self, models: Mapping[Any, Any]) -> None:
        """Reset the envs, with the seeds and options of the first team that has any."""
        asked = [env.next_reset() for env in self.envs.values()]
        seeds = next((s for s, _ in asked if any(seed is not None for seed in s)), asked[0][0])
        options = next((own for _, own in asked if any(own)), asked[0][1])
        next(iter(self.envs.values())).rows.reset_envs(list(range(len(seeds))), seeds, options)
        for model in models.values():
            # Stable-Baselines3's sign that it must ask for the first observations.
            model._last_obs = None  # noqa: SLF001

    def _play(self, steps: int, count_step: Any) -> bool:
        """False if a model has stopped early, or failed."""
        result = None
        for _ in range(steps):
            actions = self._resume_all(result)
            if len(actions) < len(self.learners):
                return False
            self.has_stepped = True
            result = self.venv.step(actions)
            count_step()
        self._resume_all(result)
        return not any(learner.result is False for learner in self.learners.values())

    def _resume_all(self, result: VectorStep | None) -> dict[Any, Any]:
        """The next actions of those who want to go on."""
        actions = {}
        for team, learner in self.learners.items():
            if learner.resume(result):
                actions[team] = learner.request
            learner.raise_any_error()
        return actions


class TeamRows(Rows):
    """One team's rows. A step waits for the other teams' actions."""

    def __init__(self, teams: Teams, team: Hashable) -> None:
        super().__init__(teams.venv, "to_sb3_teams", team)
        self.teams = teams
        self.team = team
        self._result: Any = None

    def reset_envs(
        self, env_ids: list[int], seeds: list[int | None], options: list[ResetOptions]
    ) -> None:
        if not self.teams.learners:
            super().reset_envs(env_ids, seeds, options)
        elif self.teams.has_stepped:  # Before that, `learn_together` has just reset the envs.
            raise RuntimeError(
                f"the env of team {self.team!r} can't be reset while all teams train on it. To "
                "evaluate, build another env, with Opponents for the other teams"
            )

    def send(self, actions: Any) -> None:
        learner = self.teams.learners.get(self.team)
        if learner is None or not learner.is_this_thread():
            raise RuntimeError(
                f"the env of team {self.team!r} steps only together with the other teams'. Train "
                "with ss.learn_together(models, steps), and evaluate with ss.rollout"
            )
        self._result = learner.pause(self._by_env(actions)[self.team])

    def receive(self) -> RowStep:
        return self._by_row(self._result)


class _NoteEarlyStop(CallbackList):
    has_stopped = False

    def _on_step(self) -> bool:
        self.has_stopped = not super()._on_step()
        return not self.has_stopped


def _learn(model: Any, team: Hashable, steps: int, given: Any) -> bool:
    """False if a callback has stopped it, so that it has not taken in the last step."""
    listed = given if isinstance(given, (list, tuple)) else [given]
    callback = _NoteEarlyStop(
        [c if isinstance(c, BaseCallback) else ConvertCallback(c) for c in listed]
    )
    try:
        model.learn(
            steps * model.n_envs, callback, tb_log_name=str(team), reset_num_timesteps=False
        )
    except PausedCall.Stop:  # It is in the middle of a rollout.
        callback.on_training_end()
    return not callback.has_stopped


@contextlib.contextmanager
def _progress_bar(steps: int, is_shown: bool) -> Iterator[Any]:
    if not is_shown:
        yield lambda: None
        return
    with import_extra("tqdm", "progress", "progress=True").tqdm(total=steps, unit="step") as bar:
        yield bar.update


def teams_of(models: Mapping[Any, Any], callbacks: Mapping[Any, Any], steps: int) -> Teams:
    """The teams on whose envs these models are built; an error unless there is one for each."""
    found: list[Teams] = []
    for team, model in models.items():
        if not isinstance(model, (OnPolicyAlgorithm, OffPolicyAlgorithm)):
            raise TypeError(f"learn_together takes on-policy and off-policy models, not {model!r}")
        adapters = [env for env in vector_layers(model.env) if isinstance(env, SB3Adapter)]
        rows = adapters[0].rows if adapters else None
        if not isinstance(rows, TeamRows) or rows.team != team:
            raise ValueError(f"build the model of {team!r} on to_sb3_teams(venv)[{team!r}]")
        found.append(rows.teams)
    if any(teams is not found[0] for teams in found):
        raise ValueError("build all models on the envs from one call of to_sb3_teams")
    if missing := [team for team in found[0].envs if team not in models]:
        raise ValueError(
            f"there is no model for {short_list(missing)}. To have a fixed policy play a team, "
            "wrap the env in Opponents"
        )
    if unknown := [team for team in callbacks if team not in models]:
        raise ValueError(f"callback has {short_list(unknown)}, but the teams are {list(models)}")
    for team, model in models.items():
        is_on_policy = isinstance(model, OnPolicyAlgorithm)
        between_updates = model.n_steps if is_on_policy else model.train_freq.frequency
        if steps < between_updates:
            warnings.warn(
                f"the model of {team!r} updates every {between_updates} steps, so it learns "
                f"nothing in {steps}",
                stacklevel=3,
            )
    return found[0]
