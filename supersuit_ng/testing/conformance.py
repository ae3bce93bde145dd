"""`check_env` and `assert_conforms`."""

import contextlib
import dataclasses
import io
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from .._util.arguments import whole_number
from .._util.global_generators import protected_global_generators
from ..wrappers.layers import api_of
from . import ecosystem_checks, own_checks, replay_checks
from .checked_factory import CheckedFactory
from .mask_check import layers_that_map_actions, masks_fit_the_actions
from .remarks import survey
from .report import FAILED, NOT_CHECKED, PASSED, CheckResult, Report
from .sublayers import sublayers
from .trial import Trial, Unchecked, Violation
from .vector_check import same_when_vectorised

Check = Callable[[Trial], None]

_PETTINGZOO = ("AEC", "Parallel")
_ALL = (*_PETTINGZOO, "Gymnasium")
_CHECKS: dict[str, tuple[Check, tuple[str, ...]]] = {
    "spaces": (own_checks.spaces_hold, _ALL),
    "fresh spaces": (own_checks.spaces_are_fresh, _ALL),
    "observations stay": (own_checks.observations_stay, _ALL),
    "images change": (replay_checks.images_change, _ALL),
    "rewards add up": (replay_checks.rewards_are_paid_once, ("AEC",)),
    "wrapper order": (own_checks.wrappers_are_in_order, ("AEC",)),
    "streamlined": (own_checks.same_as_stock, _ALL),
    "masks fit": (masks_fit_the_actions, _ALL),
    "episode ends": (own_checks.episode_ends, _ALL),
    "complete reset": (replay_checks.reset_is_complete, _ALL),
    "vectorised": (same_when_vectorised, _ALL),
    "API test": (ecosystem_checks.api, _ALL),
    "seed test": (ecosystem_checks.seeding, _PETTINGZOO),
    "state": (ecosystem_checks.state, _PETTINGZOO),
    "render": (ecosystem_checks.render, _ALL),
}
_LONGEST_DETAIL = 400
_CLOSE_EXITS = "close() calls sys.exit(), which would end your script; a vector env outlives that"


def _run(name: str, trial: Trial) -> CheckResult:
    try:
        with trial.built:
            _CHECKS[name][0](trial)
    except Unchecked as reason:
        return CheckResult(name, NOT_CHECKED, str(reason))
    except Exception as error:
        agent = None if trial.agent is None else str(trial.agent)
        return CheckResult(name, FAILED, _detail(error), None, agent, trial.step, trial.seed)
    return CheckResult(name, PASSED)


def _detail(error: Exception) -> str:
    text = str(error)
    if not isinstance(error, Violation):
        # A bare `assert` says nothing but its own line.
        text = (
            f"{type(error).__name__}: {text or traceback.extract_tb(error.__traceback__)[-1].line}"
        )
    return text if len(text) <= _LONGEST_DETAIL else f"{text[:_LONGEST_DETAIL]} ..."


class _Checker:
    """Runs the checks on an env, and each that fails again on its inner layers."""

    def __init__(self, factory: CheckedFactory, seeds: range, max_steps: int) -> None:
        self._factory = factory
        self._seeds = seeds
        self._max_steps = max_steps
        with contextlib.closing(factory()) as env:
            self.title = str(env)
            self.api = api_of(env)
            self.names = [name for name, (_, apis) in _CHECKS.items() if self.api in apis]
            if not own_checks.is_streamlined(env):
                self.names.remove("streamlined")
            if not replay_checks.has_images(env):
                self.names.remove("images change")
            if not layers_that_map_actions(env):
                self.names.remove("masks fit")
            self._layers = [(sublayer.name, api_of(sublayer.layer)) for sublayer in sublayers(env)]

    def _at(self, name: str, depth: int) -> CheckResult:
        trial = Trial(lambda: sublayers(self._factory())[depth].env(), self._seeds, self._max_steps)
        return _run(name, trial)

    def remarks(self) -> list[str]:
        """None if the env can't be played, which the checks have then said."""
        trial = Trial(self._factory, self._seeds, self._max_steps)
        exits = [_CLOSE_EXITS] if self._factory.close_exits else []
        with contextlib.suppress(Exception), trial.built:
            return survey(trial).remarks + exits
        return exits

    def result(self, name: str) -> CheckResult:
        """The outermost layer decides; if it fails, the innermost that fails too is named."""
        result = self._at(name, -1)
        if result.status != FAILED:
            return result
        culprit = self._layers[-1][0]
        is_certain = True
        # From the outside in: a fault that some wrapper mends on the way out is not this one.
        for depth, (layer, api) in reversed(list(enumerate(self._layers[:-1]))):
            inner = self._at(name, depth) if api in _CHECKS[name][1] else None
            if inner is None or inner.status == PASSED:
                break
            is_certain = inner.status == FAILED
            if is_certain:
                result = inner
                culprit = layer
        if is_certain:
            return dataclasses.replace(result, layer=culprit)
        doubt = f"(The cause may lie below {culprit}, where this could not be checked.)"
        return dataclasses.replace(result, detail=f"{result.detail} {doubt}")


@protected_global_generators()
def check_env(make_env: Any, *, seed: int = 0, episodes: int = 3, max_steps: int = 500) -> Report:
    """Run the ecosystem's tests on an AEC, Parallel or Gymnasium env, and some that they lack.

    A failure names the first layer that breaks, whoever wrote it. Deviations from the API that
    supersuit_ng copes with are listed in `remarks`. An error in `make_env` itself is raised.

    Args:
        make_env: A function that builds the env, or an env to copy. Of a vector env, the first env
            is checked, with the wrappers that are on the vector env.
        seed: That of the first episode.
        episodes: How many episodes of random legal moves each check plays.
        max_steps: The most calls of `step` in an episode.

    >>> print(ss.testing.check_env(lambda: pettingzoo.make("aec", "classic/tictactoe-v3")))
    tictactoe_v3 (AEC)
      spaces             passed
      ...
    10 passed, 0 failed, 2 not checked
    """
    first = whole_number("seed", seed, 0)
    seeds = range(first, first + whole_number("episodes", episodes))
    # The ecosystem's tests print as they go, and give advice on style as warnings.
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        checker = _Checker(CheckedFactory(make_env), seeds, whole_number("max_steps", max_steps))
        results = [checker.result(name) for name in checker.names]
        remarks = checker.remarks()
    return Report(checker.title, checker.api, results, remarks)


def assert_conforms(make_env: Any, **options: Any) -> None:
    """`check_env` for a test: an `AssertionError` with the report if any check fails.

    Args:
        make_env: A function that builds the env, or an env to copy.
        **options: Those of `check_env`.

    >>> ss.testing.assert_conforms(lambda: ss.flatten_v0(gymnasium.make("Blackjack-v1")))
    >>> wrong = ss.TransformObservation(lambda obs: obs + 99, lambda space: space)
    >>> ss.testing.assert_conforms(lambda: ss.wrap(gymnasium.make("Pendulum-v1"), wrong))
    Traceback (most recent call last):
    AssertionError: the env does not conform:...
    """
    __tracebackhide__ = True
    report = check_env(make_env, **options)
    if not report.ok:
        raise AssertionError(f"the env does not conform:\n{report}")
