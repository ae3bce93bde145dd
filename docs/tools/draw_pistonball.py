"""Draws docs/pistonball.png, the README's picture: python docs/tools/draw_pistonball.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pettingzoo

import supersuit_ng as ss

if __name__ == "__main__":
    bare = pettingzoo.make("parallel", "butterfly/pistonball-v6", render_mode="rgb_array")
    env = ss.wrap(bare, ss.streamline, ss.Grayscale(), ss.Resize(84, 84), ss.FrameStack(4))
    env.reset(seed=0)
    for step in range(14):
        raised = {agent: int(agent.split("_")[1]) > 17 - step // 3 for agent in env.agents}
        stacks, *_ = env.step({a: np.float32([1 if up else -1]) for a, up in raised.items()})
    # The piston in whose view the most is moving.
    agent = max(stacks, key=lambda agent: stacks[agent].std(axis=-1).sum())

    figure = plt.figure(figsize=(9, 2.2), dpi=90, layout="constrained")
    left, middle, right = figure.subfigures(1, 3, width_ratios=[1.7, 0.9, 3.6])
    left.subplots().imshow(env.render())
    left.suptitle("pistonball\n", size=11)
    middle.subplots().imshow(seen := bare.unwrapped.observe(agent))
    middle.suptitle(f"one piston sees\n{seen.shape}", size=11)
    for axis, frame in zip(right.subplots(1, 4), np.moveaxis(stacks[agent], -1, 0), strict=True):
        axis.imshow(frame, cmap="gray", vmin=0, vmax=255)
    right.suptitle(f"after Grayscale, Resize and FrameStack\n{stacks[agent].shape}", size=11)
    for axis in figure.axes:
        axis.set(xticks=[], yticks=[])
    figure.savefig(Path(__file__).parents[1] / "pistonball.png")
