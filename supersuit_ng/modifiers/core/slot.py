"""`Slot`: one agent in one env, on its way through a wrapper's modifiers."""

from typing import Any

from ...spaces.values import Info, copy_value
from .context import AgentContext
from .modifier import overrides
from .stage import Hook, Stage

_HOOK_NAMES = ("action", "reward", "observation", "turn", "count", "info", "reset", "end")


class Slot:
    """Holds its stages by the modifiers' positions, and runs single values through them."""

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self.stages: dict[int, Stage] = {}
        self.group = [self]
        """The slots with the same spaces all the way. They share each stage that is `on_slots`."""
        self.index = 0
        """Its place in `group`."""
        self.episode = -1
        """The last one that it has been in play in."""
        self.last_info: Info = {}
        """The inner info of its last step, in case it is paid later."""
        self._has_ended = False

    def compile(self) -> None:
        """List the hooks, so that a step looks nothing up. Due once the stages are derived."""
        stages = dict(sorted(self.stages.items()))
        self.hooks: dict[str, dict[int, Hook]] = {
            name: {position: s.hooks[name] for position, s in stages.items() if name in s.hooks}
            for name in _HOOK_NAMES
        }
        """By name and position, in the order of their calls."""
        self.hooks["action"] = dict(reversed(self.hooks["action"].items()))
        self.context.info_hooks = self.hooks["info"]
        self.context.mask_hooks = {
            position: hook for position, stage in stages.items() if (hook := stage.mask_hook())
        }
        observers = [stages[position] for position in self.hooks["observation"]]
        remembers = any(stage.remembers for stage in observers)
        changers = [stage for stage in observers if stage.changes_observations]
        self.changes_observations = bool(changers)
        # One copy at the end lets hooks return views of the env's arrays, and of their own.
        self.must_copy_observations = bool(changers) and not changers[-1].returns_new_arrays
        self.info_needs_observation = any(s.info_needs_observation for s in observers)
        self.observes_each_turn = remembers or self.info_needs_observation
        first = next((s for s in observers if s.check or s.changes_observations), None)
        self.first_check = first if remembers or self.hooks["reward"] else None
        """The stage whose check comes before any hook, so that a misfit changes no state."""

    def run(self, hook: str, value: object) -> Any:
        """A value after all hooks of that name."""
        for each in self.hooks[hook].values():
            value = each(value, self.index)
        return value

    def checked(self, obs: Any) -> Any:
        """An observation after the `first_check`."""
        if self.first_check is None or obs is None:
            return obs
        return self.first_check.checked(obs, self.index)

    def observe(self, obs: Any, is_turn: bool = False) -> Any:
        """Read an observation. History moves only for the one that `is_turn`."""
        if obs is None:  # Some envs give a finished agent none.
            return None
        obs = self.run("turn" if is_turn else "observation", obs)
        return copy_value(obs) if self.must_copy_observations else obs

    def begin(self, episode: int) -> None:
        """Begin the agent's episode. The "reset" hooks are due next."""
        self.episode = episode
        self.context.done = False
        self._has_ended = False

    def finish(self, terminated: bool, truncated: bool) -> None:
        """End the agent's episode, once."""
        if not self._has_ended:
            self.context.done = True
            self._has_ended = True
            self.run("end", (bool(terminated), bool(truncated)))

    def truncate(self, info: Info, added: Info) -> Info:
        """End the episode after its last step. Gives the entries that this adds to the info.

        `info` is the inner info of that step, and `added` is what the layers inside have added.
        """
        before = self.run("info", info)
        self.finish(False, True)
        after = self.run("info", info | added)
        return {key: v for key, v in after.items() if key not in before or v is not before[key]}

    def keep_last_info(self, info: Info) -> None:
        """Set `last_info`, if any hook could need it."""
        self.last_info = copy_value(info) if self.hooks["info"] else {}

    def preview(self, hook: str) -> "Slot":
        """A slot that runs `hook` for an agent that has yet to join, and leaves no trace here."""
        own = self.context
        own.done = False
        preview = Slot(AgentContext(own.agent, own.serial, own.env))
        for position, stage in self.stages.items():
            if overrides(stage.modifier, hook):
                has_state = stage.on_slots or overrides(stage.modifier, "reset")
                preview.stages[position] = stage.stand_in(preview.context) if has_state else stage
        preview.compile()
        return preview

    def free(self) -> None:
        """Drop its stages, which no other slot may share."""
        for stage in self.stages.values():
            stage.free()
        self.stages = {}
        self.compile()
