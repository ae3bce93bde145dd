"""Every wrapper, with what it needs of an env. The shared suites run over this table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

import supersuit_ng as ss


@dataclass
class Entry:
    """`needs` are among: finite, image, box_action, mask, info_mask, state, box_state, render,
    agents
    (several), roster (`possible_agents`), alike (equal spaces), bot (the agent "red_1").
    """

    step: Any
    needs: str = ""
    changes: str = "observations"
    stateless: bool = False
    random: bool = False
    learns: bool = False

    def fits(self, offers):
        return set(self.needs.split()) <= set(offers.split())

    @property
    def name(self):
        return type(self.step).__name__


def halved(value):
    return np.divide(value, 2) if isinstance(value, list) else value / 2


def same(value):
    return value


def doubled_box(space):
    return Box(space.low * 2, space.high * 2, dtype=space.dtype)


ENTRIES = {
    "observation function": Entry(ss.TransformObservation(same, same), stateless=True),
    "action function": Entry(
        ss.TransformAction(halved, doubled_box), "box_action", "actions", stateless=True
    ),
    "reward function": Entry(ss.TransformReward(halved), "", "rewards", stateless=True),
    "luma": Entry(ss.Grayscale(), "image", stateless=True),
    "channel": Entry(ss.Grayscale(1), "image", stateless=True),
    "bilinear": Entry(ss.Resize(5, 3), "image", stateless=True),
    "nearest": Entry(ss.Resize(5, 3, "nearest"), "image", stateless=True),
    "area": Entry(ss.Resize(5, 3, "area"), "image", stateless=True),
    "cast": Entry(ss.Cast(np.int16), stateless=True),
    "flatten": Entry(ss.Flatten(), stateless=True),
    "reshape": Entry(ss.Reshape((-1, 1)), stateless=True),
    "rescale": Entry(ss.RescaleObservation(-0.3, 0.7), "finite", stateless=True),
    "stack": Entry(ss.FrameStack(3)),
    "stack of zeros": Entry(ss.FrameStack(2, axis=0, fill="zeros")),
    "max": Entry(ss.MaxObservation(3)),
    "delay": Entry(ss.DelayObservation(2)),
    "clip action": Entry(ss.ClipAction(), "box_action", "actions", stateless=True),
    "sticky": Entry(ss.StickyAction(0.5), "", "actions", random=True),
    "nan": Entry(ss.ReplaceNaN("random"), "", "actions"),
    "clip reward": Entry(ss.ClipReward(-0.5, 0.5), "", "rewards", stateless=True),
    "indicator": Entry(ss.AgentIndicator(), "agents roster", stateless=True),
    "pad observations": Entry(ss.PadObservations(), "agents roster", stateless=True),
    "pad actions": Entry(ss.PadActions(), "agents roster", "actions", stateless=True),
    "skip": Entry(ss.FrameSkip(3), "", "flow"),
    "random skip": Entry(ss.FrameSkip((1, 3)), "", "flow", random=True),
    "black death": Entry(ss.BlackDeath(), "agents roster", "flow"),
    "normalize": Entry(ss.NormalizeObservation(clip=3, shared=False), "roster", learns=True),
    "normalize together": Entry(ss.NormalizeObservation(), learns=True),
    "normalize reward": Entry(ss.NormalizeReward(0.9), "", "rewards", learns=True),
    "normalize state": Entry(ss.NormalizeState(3), "agents state box_state", "state", learns=True),
    "opponents": Entry(ss.Opponents({"red_1": "random"}), "agents bot", "roster", random=True),
    "slots": Entry(ss.AgentSlots(30), "agents alike", "roster"),
    "select": Entry(ss.SelectKeys(["observation"]), "mask", stateless=True),
    "crop": Entry(ss.Crop(1, 1, 3, 2), "image", stateless=True),
    "channels first": Entry(ss.ChannelsFirst(), "image", stateless=True),
    "clip observation": Entry(ss.ClipObservation(0.5, 5.5), stateless=True),
    "noise": Entry(ss.ObservationNoise(2), random=True),
    "time": Entry(ss.AppendTime(5), stateless=True),
    "previous action": Entry(ss.AppendPreviousAction(reward=True), stateless=True),
    "state": Entry(ss.AppendState(), "agents state", stateless=True),
    "pixels": Entry(ss.RenderObservation(), "render", stateless=True),
    "pixels beside": Entry(ss.RenderObservation(False), "render", stateless=True),
    "mask to info": Entry(ss.MaskToInfo(), "mask"),
    "mask to observation": Entry(ss.MaskToObservation(), "info_mask", stateless=True),
    "rescale action": Entry(ss.RescaleAction(), "box_action", "actions", stateless=True),
    "discretize": Entry(ss.DiscretizeAction(3), "box_action", "actions", stateless=True),
    "flatten action": Entry(ss.FlattenAction(), "", "actions", stateless=True),
    "scale reward": Entry(ss.ScaleReward(-2), "", "rewards", stateless=True),
    "team reward": Entry(ss.TeamReward(0.5, "type"), "agents", "rewards"),
    "time limit": Entry(ss.TimeLimit(6), "", "episodes"),
    "no-ops": Entry(ss.NoopReset(2), "", "start", random=True),
    "opening": Entry(ss.RandomOpening(1), "", "start", random=True),
    "statistics": Entry(ss.EpisodeStatistics(), "", "infos", stateless=True),
    "check": Entry(ss.CheckSpaces(), "", "nothing"),
}
