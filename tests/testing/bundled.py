"""The envs that come with PettingZoo and mpe2."""

from functools import partial

import mpe2  # noqa: F401
import pettingzoo

SMALLER = {"butterfly/pistonball-v6": {"n_pistons": 4}, "classic/go-v6": {"board_size": 5}}


BUNDLED = {
    f"{api} {name}": partial(pettingzoo.make, api, name, **SMALLER.get(name, {}))
    for api, registry in (
        ("aec", pettingzoo.aec_registry),
        ("parallel", pettingzoo.parallel_registry),
    )
    for name in registry
    if not name.startswith(("atari", "sisl/multiwalker"))  # Their simulators are separate builds.
}


BUNDLED["rendered"] = partial(
    pettingzoo.make, "aec", "classic/tictactoe-v3", render_mode="rgb_array"
)
