"""Giving the env on which a trainer evaluates the running statistics of the one it trains on."""

from ..checkpoint.saving import freeze, load_state_dict, state_dict


def copy_statistics(training: object, evaluation: object, user: str) -> None:
    """Load and freeze them. A curriculum or an env's own state would change the games, and stay."""
    state = state_dict(training)
    statistics = {key: state[key] for key in ("format", "stack", "config")}
    statistics["learned"] = [entry for entry in state["learned"] if not entry.get("optional")]
    try:
        load_state_dict(evaluation, statistics, strict=False)
    except ValueError as error:
        raise ValueError(
            f"{user} can't take the training env's running statistics: {error}"
        ) from error
    freeze(evaluation)
