"""One agent's copies of a wrapper's modifiers, through its episodes."""

from collections.abc import Sequence
from typing import Any

from ...spaces.values import Info, copy_value
from .context import AgentContext
from .modifier import overrides
from .pipeline import Pipeline, hooks_of
from .stage import Stage, Template


class Chain(Pipeline):
    """The pipeline of all of one agent's modifiers, with its infos and the ends of its episode."""

    def __init__(self, context: AgentContext, templates: Sequence[Template]) -> None:
        self.context = context
        self.stages = {
            t.position: Stage(t, context) for t in templates if t.applies_to(context.agent)
        }
        self.episode = -1
        self.playing = self._ended = False
        self.last_info: Info = {}

    def compile(self) -> None:
        """List the hooks, so that a step looks nothing up. Due once spaces are derived."""
        stages = list(self.stages.values())
        super().__init__(stages)
        self._parts: dict[tuple[int, ...], Pipeline] = {}
        self.info_hooks = self.context.info_hooks = {
            position: hook
            for position, stage in self.stages.items()
            if (hook := stage.hook("info"))
        }
        self._reset_hooks = hooks_of(stages, "reset")
        self._end_hooks = hooks_of(stages, "end")
        self.context.mask_hooks = {
            position: hook for position, stage in self.stages.items() if (hook := stage.mask_hook())
        }
        self.info_needs_observation = any(stage.modifier.reads_observation for stage in stages)
        remembers = any(remember for *_, remember in self.observers)
        self.observes_each_turn = remembers or self.info_needs_observation
        self.awaits_end = bool(self._end_hooks)
        self.first_check = None
        """To call before any hook, so that an observation that doesn't fit changes no state."""
        for check, observation, _ in self.observers if remembers or self.reward_hooks else ():
            if check or observation:
                self.first_check = check
                break
        self.keeps_input = self.info_needs_observation or not any(o for _, o, _ in self.observers)
        """What it is given is still needed after the turn has begun."""

    def part(self, positions: tuple[int, ...]) -> Pipeline:
        """The pipeline of only the modifiers at these positions."""
        if positions not in self._parts:
            stages = [self.stages[position] for position in positions if position in self.stages]
            self._parts[positions] = Pipeline(stages)
        return self._parts[positions]

    def start(self, episode: int) -> None:
        """Begin the agent's episode."""
        self.episode, self.playing = episode, True
        self.context.done = self._ended = False
        for hook in self._reset_hooks:
            hook()

    def preview(self, hook: str) -> "Chain":
        """A chain that runs `hook` for an agent that has yet to join, and leaves no trace here."""
        own = self.context
        preview, self.context.done = Chain(AgentContext(own.agent, own.serial, own.env), ()), False
        for position, stage in self.stages.items():
            if overrides(stage.modifier, hook):
                if overrides(stage.modifier, "reset"):
                    stage = stage.stand_in(preview.context)
                preview.stages[position] = stage
        preview.compile()
        return preview

    def finish(self, terminated: bool, truncated: bool) -> None:
        """End the agent's episode, once."""
        if not self._ended:
            self.context.done = self._ended = True
            for hook in self._end_hooks:
                hook(bool(terminated), bool(truncated))

    def truncate(self, info: Info, added: Info) -> Info:
        """End the episode after its last step. Gives the entries that this adds to the info.

        `info` is the inner info of that step, and `added` is what the layers inside have added.
        """
        before = self.transform_info(info)
        self.finish(False, True)
        after = self.transform_info(info | added)
        return {key: v for key, v in after.items() if key not in before or v is not before[key]}

    def keep_last_info(self, info: Info) -> None:
        """Keep the inner info of the agent's last step, in case it is paid later."""
        self.last_info = copy_value(info) if self.info_hooks else {}

    def free(self) -> None:
        """Drop the copies now, rather than when the garbage collector finds the cycle."""
        self.stages = {}
        self.compile()

    def transform_info(self, info: dict[str, Any]) -> Info:
        """The info for the agent."""
        for hook in self.info_hooks.values():
            info = hook(info)
        return info
