"""Playing a Stable-Baselines3 model, or anything with its `predict`, in a rollout."""

import inspect
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from .._util.extras import is_instance
from ..spaces.tree import map_leaves
from .results import PolicyContext


def is_model(policy: object) -> bool:
    """Whether to play it through `predict`. What can be called is called, unless it is SB3's."""
    is_network = is_instance(policy, "stable_baselines3.common.policies", "BasePolicy")
    return is_network or (not callable(policy) and callable(getattr(policy, "predict", None)))


class ModelPolicy:
    """A model as the policy of one agent or group. Each has its own LSTM state.

    In simultaneous moves that state moves on in every row, as it does in training. In turns it
    moves only where the agent does.
    """

    def __init__(self, model: Any, action_space: Space, num_envs: int, takes_turns: bool) -> None:
        self.model = model
        self._action_space = action_space
        self._takes_turns = takes_turns
        self._takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        self._state: tuple[np.ndarray, ...] | None = None
        self._is_starting = np.ones(num_envs, bool)

    def reset(self, env_ids: np.ndarray) -> None:
        """These envs start new episodes."""
        self._is_starting[env_ids] = True

    def __call__(self, observations: Any, context: PolicyContext) -> np.ndarray:
        outer = context.active.shape

        def as_rows(batch: np.ndarray) -> np.ndarray:
            return batch.reshape(context.active.size, *batch.shape[len(outer) :])

        masks = {}
        if self._takes_masks and context.action_masks is not None:
            masks["action_masks"] = as_rows(context.action_masks)
        actions, state = self.model.predict(
            map_leaves(as_rows, observations),
            state=self._state,
            episode_start=self._is_starting.repeat(context.active.size // outer[0]),
            deterministic=True,
            **masks,
        )
        self._remember(state, context.active)
        space = self._action_space
        if isinstance(space, Box) and space.dtype.kind != "f":  # As `to_sb3` does in training.
            actions = np.rint(actions)
        return np.reshape(actions, (*outer, *np.shape(actions)[1:]))

    def _remember(self, state: Any, active: np.ndarray) -> None:
        if not self._takes_turns:
            self._is_starting[:] = False
            self._state = state
            return
        self._is_starting[active] = False
        if state is not None and self._state is not None:
            pairs = zip(state, self._state, strict=True)
            state = tuple(np.where(active[:, None], new, old) for new, old in pairs)
        self._state = state
