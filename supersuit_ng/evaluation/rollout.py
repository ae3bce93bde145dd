"""`rollout`."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._util.arguments import flag, seed_or_none, whole_number
from .._util.extras import import_extra
from .._util.global_generators import protected_global_generators
from .._util.seeds import Seeds
from ..spaces.objects import with_tuples
from ..spaces.values import ResetOptions
from ..vector.env import VectorEnv
from ..wrappers.learning import check_has_statistics
from .drivers import Driver, ParallelDriver, TurnDriver
from .played_envs import have_model_reset, played_vector_env
from .results import RolloutResult, Transition
from .reward_changes import uncounted_reward_changes
from .same_game import SameGameCheck
from .video import Video

_OF_A_GAME = ("observations", "rewards", "terminations", "truncations")


class _Run:
    """Deals the episodes out to the envs, and adds up what comes back."""

    def __init__(
        self, driver: Driver, episodes: int, seed: int | None, options: ResetOptions
    ) -> None:
        self._options = options
        self._driver = driver
        self._venv = driver.venv
        self._seed = seed
        self._same_game = SameGameCheck(episodes)
        self._unplayed = deque(range(episodes))
        self._playing: dict[int, int] = {}
        agents = self._venv.possible_agents
        self._returns, self._raw_returns = np.zeros((2, len(agents), episodes))
        self.result = RolloutResult(
            returns=dict(zip(agents, self._returns, strict=True)),
            lengths=np.zeros(episodes, np.int64),
            policy_seconds=0.0,
            env_seconds=0.0,
            raw_returns=dict(zip(agents, self._raw_returns, strict=True)),
            rewards_changed_by=[],
            final_infos=[{} for _ in range(episodes)],
        )
        self._reported = 0.0, 0.0
        self.recorder: Callable[[Transition], Any] | None = None
        self.video: Video | None = None
        self.bar: Any = None
        self.needs_statistics = False
        """Whether a policy looks at the observations, and no statistics may learn."""

    @contextlib.contextmanager
    def _timing(self, field: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        setattr(self.result, field, getattr(self.result, field) + time.perf_counter() - start)

    def play(self) -> RolloutResult:
        if unused := list(range(len(self._unplayed), self._venv.num_envs)):
            self._venv.abandon(unused)  # A simulator may step them with the others.
        self._start_episodes()  # At this, an env that follows another takes its statistics.
        missing = self._venv.missing_statistics() if self.needs_statistics else {}
        while self._unplayed or self._playing:
            self._start_episodes()
            if missing:
                check_has_statistics(missing, self._driver.agents_to_move(sorted(self._playing)))
            with self._timing("policy_seconds"):
                plan = self._driver.plan(sorted(self._playing))
            for actions in plan:
                if self._playing:
                    self._step(actions, sorted(self._playing))
        self.result.rewards_changed_by = uncounted_reward_changes(self._venv)
        self.result.all_same_game = self._same_game.all_alike
        return self.result

    def _start_episodes(self) -> None:
        idle = [env_id for env_id in range(self._venv.num_envs) if env_id not in self._playing]
        env_ids = idle[: len(self._unplayed)]
        seeds = []
        if not env_ids:
            return
        for env_id in env_ids:
            episode = self._playing[env_id] = self._unplayed.popleft()
            seeds.append(None if self._seed is None else self._seed + episode)
            self.result.final_infos[episode] = {agent: {} for agent in self._venv.possible_agents}
            self._driver.generators[env_id] = Seeds(seeds[-1]).generator()
        with self._timing("env_seconds"):
            self._venv.reset(seeds, self._options, env_ids)
        with self._timing("policy_seconds"):
            self._driver.start_episodes(env_ids)
        if self.video and env_ids[0] == 0:
            self.video.capture(episode_over=False)

    def _step(self, actions: Any, env_ids: list[int]) -> None:
        driver = self._driver
        lengths = self.result.lengths
        episodes = [self._playing[env_id] for env_id in env_ids]
        if self.recorder or self._same_game.all_alike:
            before = self._venv.last(env_ids)
        with self._timing("env_seconds"):
            result, info = driver.step(actions, env_ids)
        rewards, self._raw_returns[:, episodes] = driver.by_agent(result)
        self._returns[:, episodes] += rewards
        driver.note_final_infos(result, [self.result.final_infos[own] for own in episodes])
        for row, env_id in enumerate(env_ids):
            if self._same_game.all_alike and not info.restarted[row]:
                fields = driver.own_fields(before, result, row)
                played = [fields[name] for name in _OF_A_GAME], with_tuples(actions, env_id)
                self._same_game.add(int(lengths[episodes[row]]), played)
        if self.recorder:
            for transition in self._transitions(before, actions, result, info):
                self.recorder(transition)
        lengths[episodes] += 1
        if self.video and env_ids[0] == 0:
            self.video.capture(bool(info.episode_over[0]))
        for row in np.flatnonzero(info.episode_over).tolist():
            episode = self._playing.pop(env_ids[row])
            if info.restarted[row]:
                self._returns[:, episode] = lengths[episode] = 0
                self._unplayed.appendleft(episode)
            elif self.bar is not None:
                self.bar.update()

    def _transitions(
        self, before: Any, actions: Any, result: Any, info: Any
    ) -> Iterator[Transition]:
        spent = self.result.policy_seconds, self.result.env_seconds
        policy_seconds, env_seconds = np.subtract(spent, self._reported) / len(info.env_ids)
        self._reported = spent
        for row, env_id in enumerate(info.env_ids.tolist()):
            yield Transition(
                episode=self._playing[env_id],
                step=int(self.result.lengths[self._playing[env_id]]),
                env_id=env_id,
                actions=with_tuples(actions, env_id),
                episode_over=bool(info.episode_over[row]),
                restarted=bool(info.restarted[row]),
                policy_seconds=float(policy_seconds),
                env_seconds=float(env_seconds),
                **self._driver.transition(before, result, row),
            )


def rollout(
    venv: Any,
    policy: Any = None,
    num_episodes: int = 100,
    seed: int | None = 0,
    *,
    chunked: bool = False,
    recorder: Callable[[Transition], Any] | None = None,
    progress: bool = False,
    video: str | PathLike[str] | None = None,
    video_episodes: int = 4,
    options: ResetOptions = None,
    context: bool = False,
    learn: bool | None = None,
) -> RolloutResult:
    """Play exactly `num_episodes` games to their ends, with exactly as many resets.

    Episode k uses `seed + k`, so a deterministic policy's results don't depend on how many envs
    there are. Afterwards the envs need a reset. If that is given no seed, it gets one that follows
    from the seed that they had before, so a training run goes on with new episodes of its own. So
    do the global generators of Python, NumPy and torch, which some envs seed. A plain env whose
    generator is hidden in compiled code gets a fresh seed. A plain AEC env with unequal spaces is
    played as its Parallel form, if it has one.

    Args:
        venv: What `vectorize` or `vectorize_turns` returns, a plain env, a factory, or an adapter
            such as `model.get_env()`, with no wrapper round it that changes values.
        policy: A Stable-Baselines3 model, or anything with its `predict`, plays deterministically,
            with masks and LSTM state where it takes them. A function maps batched observations to
            batched actions. A dict has either, or "random", for each agent, group or type; by type
            it plays `groups="type"`. None plays random legal actions. A function always gets
            `num_envs` rows; an env with nothing to play shows a copy of another's. If it has a
            method `reset(env_ids)`, that is told which envs start anew.
        num_episodes: How many games to play.
        seed: That of the first episode; None for no seeds.
        chunked: The policy returns `[horizon, num_envs, ...]`. An env whose episode ends drops the
            rest of the chunk, and starts its next episode with the next one.
        recorder: Called with a `Transition` for every step of every env.
        progress: Show a bar (extra `progress`).
        video: A .gif or .mp4 of the first env's first `video_episodes` (extra `video`). A GIF is
            held in memory until the end, and drops frames beyond 50 a second. Pixels run from 0 to
            255, or are floats from 0 to 1.
        video_episodes: How many of the first env's episodes to film.
        options: For every reset.
        context: Call a policy as `policy(observations, context)`, with a `PolicyContext`. Without
            it, a policy with `reset` is refused if it has to move on a row after it was called
            there out of turn, which would have spoiled its memory.
        learn: Whether running statistics learn, and resets count for `set_reset_options`. By
            default they do only without a policy. Otherwise both are left as they were found, and
            all envs use the statistics that a sync would give them, unless `sync_every` is None.

    Raises:
        ValueError: A policy would be shown observations by statistics that have no samples, as when
            `load_state` has been forgotten.

    >>> push_right = lambda obs: {"agent_0": np.ones(len(obs["agent_0"]), int)}
    >>> ss.rollout(gymnasium.make("CartPole-v1"), push_right, num_episodes=3).lengths.tolist()
    [8, 9, 10]
    """
    episodes = whole_number("num_episodes", num_episodes)
    seed = seed_or_none(seed)
    if recorder is not None and not callable(recorder):
        raise TypeError(f"recorder must be a function, not {recorder!r}")
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict for the envs' reset, not {options!r}")
    with contextlib.ExitStack() as closing:
        if seed is not None:
            closing.enter_context(protected_global_generators())
        venv = played_vector_env(venv, closing, seed is not None)
        kind: Any = ParallelDriver if isinstance(venv, VectorEnv) else TurnDriver
        driver = kind(venv, policy, flag("chunked", chunked), flag("context", context))
        for model in driver.models:
            closing.callback(have_model_reset, model, venv)
        run = _Run(driver, episodes, seed, options)
        run.recorder = recorder
        if not (policy is None if learn is None else flag("learn", learn)):
            closing.enter_context(venv.evaluating())
            run.needs_statistics = any(map(callable, driver.parts))
        if flag("progress", progress):
            tqdm = import_extra("tqdm", "progress", "progress=True").tqdm
            run.bar = closing.enter_context(tqdm(total=episodes, unit="episode"))
        if video is not None:
            run.video = Video(
                venv, Path(video).expanduser(), whole_number("video_episodes", video_episodes)
            )
            closing.callback(run.video.close)
        return run.play()
