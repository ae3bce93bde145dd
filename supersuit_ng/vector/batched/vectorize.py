"""`vectorize_batched`."""

from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode

from ...wrappers.batched_env import BatchedEnv, is_vmas
from ..env import VectorEnv
from ..options import AUTORESET_MODES, Autoreset, Options, autoreset_name
from ..pool import EnvPool
from ..shard.global_state import StateSource, checked_source
from ..tables.groups import Groups
from .gymnasium import GymnasiumBridge
from .shard import BatchedSpec
from .vmas import VmasBridge


def vectorize_batched(
    simulator: Any,
    *,
    autoreset: Autoreset | AutoresetMode = "SameStep",
    groups: Groups = None,
    state: StateSource = False,
    **unsupported: object,
) -> VectorEnv:
    """A simulator that steps all its envs at once, as the vector env that `vectorize` would give.

    It runs in this process, and closing the result closes it. Values are NumPy arrays. Where all
    envs draw from one generator, as in VMAS, seeded results depend on the number of envs. Envs in
    mid-episode can't be left out of a step, and attributes and methods are the simulator's.

    Args:
        simulator: A `BatchedEnv`, what `vmas.make_env` gives, or a Gymnasium vector env, whose
            agent is "agent_0". VMAS with `max_steps` needs `terminated_truncated=True`.
        autoreset: As for `vectorize`. "NextStep" is the only mode for a Gymnasium vector env in
            that mode, and none for one in another.
        groups: As for `vectorize`.
        state: What `info.state` holds: the simulator's `state()` for True, all agents' observations
            joined for "observations", or else the batch that a function of the simulator gives.
        **unsupported: `vectorize`'s options for workers, which are a `TypeError`.

    >>> simulator = gymnasium.make_vec("CartPole-v1", 1000)
    >>> with ss.vectorize_batched(simulator, autoreset="NextStep") as venv:
    ...     venv.reset(seed=0)[0]["agent_0"].shape
    (1000, 4)
    """
    if unsupported:
        raise TypeError(
            f"vectorize_batched takes no {', '.join(unsupported)}: the simulator has its own envs, "
            "and runs in this process. For workers, give single envs to vectorize"
        )
    mode = autoreset_name(autoreset, AUTORESET_MODES)
    return VectorEnv(EnvPool(_spec(simulator, checked_source(state)), Options()), (), mode, groups)


def _spec(simulator: Any, state: StateSource) -> BatchedSpec:
    if isinstance(simulator, BatchedEnv):
        return BatchedSpec(simulator, simulator, state)
    if is_vmas(simulator):
        return BatchedSpec(simulator, VmasBridge(simulator), state)
    if not isinstance(simulator, gymnasium.vector.VectorEnv):
        raise TypeError(
            "vectorize_batched takes a BatchedEnv, a VMAS env or a Gymnasium vector env, not "
            f"{simulator!r}. For single envs there is vectorize"
        )
    bridge = GymnasiumBridge(simulator)
    if callable(state) and bridge.mode == "SameStep":
        raise ValueError(
            "a simulator in SameStep mode has lost an episode's last state before it can be read. "
            "Pass state='observations', or build it with autoreset_mode='Disabled'"
        )
    return BatchedSpec(simulator, bridge, state, "Gymnasium", bridge.refusals())
