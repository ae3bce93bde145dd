"""`follow_statistics`: giving an evaluation env the running statistics of the training env."""

from typing import Any, TypeVar

from .._util.snapshots import CopiedApart
from ..spaces.values import are_same
from ..vector.errors import OrderError
from .target import opened

EvaluationT = TypeVar("EvaluationT")


def statistics_of(training: object) -> dict[str, Any]:
    """A checkpoint less any curriculum and env's own state, which would change the games."""
    with opened(training) as target:
        state = target.read()
    statistics = {key: state[key] for key in ("format", "stack", "config")}
    statistics["learned"] = [entry for entry in state["learned"] if not entry.get("optional")]
    return statistics


def take_statistics(evaluation: object, statistics: dict[str, Any]) -> None:
    """Load what `statistics_of` gave, and freeze it."""
    with opened(evaluation) as target:
        try:
            target.write(statistics, strict=False, agents=None)
        except ValueError as error:
            raise ValueError(
                f"the evaluation env can't take the training env's running statistics: {error}"
            ) from error
        target.set_frozen(True)


def run_the_same_envs(first: object, second: object) -> bool:
    """Whether two envs, vector envs or adapters are views of the same envs."""
    with opened(first) as one, opened(second) as other:
        return not one.identities().isdisjoint(other.identities())


class _Following(CopiedApart):
    """What the evaluation env calls before each reset."""

    def __init__(self, evaluation: object, training: object) -> None:
        self._evaluation = evaluation
        self._training = training
        self._taken: dict[str, Any] | None = None

    def __call__(self) -> None:
        try:
            statistics = statistics_of(self._training)
        except OrderError as error:
            raise OrderError(
                f"this env follows the statistics of another, which can't be read: {error}. To "
                "evaluate after closing that, save_state before, and load_state into this one"
            ) from error
        if not are_same(statistics, self._taken):
            take_statistics(self._evaluation, statistics)
            self._taken = statistics


def follow_statistics(evaluation: EvaluationT, training: object) -> EvaluationT:
    """Have an env take another's running statistics, now and at each `reset`, and learn none.

    Nothing changes in `training`, and neither its curriculum nor its envs' own state is taken. The
    wrappers that learn must be the same, but `evaluation` may leave `NormalizeReward` out. It stops
    following when you unfreeze it, or load a checkpoint into it.

    Args:
        evaluation: An env, a vector env or an adapter, which is changed in place and returned.
        training: Likewise, in this process. It must stay open while `evaluation` is reset.

    Raises:
        ValueError: The wrappers that learn differ, or both arguments run the same envs.

    >>> make = lambda: ss.wrap(gymnasium.make("CartPole-v1"), ss.NormalizeObservation())
    >>> training = make()
    >>> evaluation = ss.follow_statistics(make(), training)
    >>> _ = ss.rollout(training, num_episodes=5), ss.freeze(training)
    >>> bool((evaluation.reset(seed=1)[0] == training.reset(seed=1)[0]).all())
    True
    """
    if run_the_same_envs(evaluation, training):
        raise ValueError(
            "follow_statistics needs an evaluation env of its own. Before or after training, "
            "rollout can play the training env itself, and leaves its statistics alone"
        )
    following = _Following(evaluation, training)
    following()
    with opened(evaluation) as target:
        if target.outline().statistics():
            target.call_before_resets(following)
    return evaluation
