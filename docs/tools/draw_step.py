"""Draws docs/step.svg from what a vector env really returns: python docs/tools/draw_step.py"""

from pathlib import Path

from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

import supersuit_ng as ss

COLUMNS = [
    ("reset", ""),
    ("step 1", ""),
    ("step 2", "red dies"),
    ("step 3", "red is absent"),
    ("step 4", "time is up: reset"),
    ("step 5", ""),
]
FIRST = "#cfe3f7"
SECOND = "#d5efd0"
ABSENT = "#e9e9e9"
LEGEND = {FIRST: "first episode", SECOND: "second episode", ABSENT: "absent"}
LEFT = 215
TOP = 52
WIDTH = 100
HEIGHT = 23


class Duel(ParallelEnv):
    """Agents see 10 x the episode + the step. Red dies on step 2, and time is up on step 4."""

    metadata = {}
    possible_agents = ["red", "blue"]
    episode = 0

    def observation_space(self, agent):
        return Discrete(100)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.episode = self.episode + 1
        self.steps = 0
        return dict.fromkeys(self.agents, 10 * self.episode), {a: {} for a in self.agents}

    def step(self, actions):
        acted = self.agents
        self.steps = self.steps + 1
        terminations = {agent: agent == "red" and self.steps == 2 for agent in acted}
        truncations = dict.fromkeys(acted, self.steps == 4)
        self.agents = [a for a in acted if not terminations[a] and not truncations[a]]
        observations = dict.fromkeys(acted, 10 * self.episode + self.steps)
        infos = {agent: {} for agent in acted}
        return observations, dict.fromkeys(acted, 1), terminations, truncations, infos


def columns():
    """For each call, the text and colour of each line of the diagram."""
    with ss.vectorize(Duel, 1) as venv:
        obs, info = venv.reset(seed=0)
        results = [(obs, None, None, None, info)]
        results += [venv.step({"red": [0], "blue": [0]}) for _ in COLUMNS[1:]]
    episode = FIRST
    for obs, rewards, terminations, truncations, info in results:
        cells = {}
        next_episode = SECOND if info.episode_over[0] else episode
        for agent in Duel.possible_agents:
            played = episode if info.acted[agent][0] else ABSENT
            upcoming = next_episode if info.alive[agent][0] else ABSENT
            of_the_step = {
                "info.acted": info.acted,
                "rewards": rewards,
                "terminations": terminations,
                "truncations": truncations,
                "info.next_observations": info.next_observations,
            }
            for name, values in of_the_step.items():
                cells[agent, name] = cell(values[agent], played) if rewards else None
            is_last = played != ABSENT and not info.episode_over[0] and upcoming == ABSENT
            cells[agent, "obs"] = cell(obs[agent], played if is_last else upcoming)
            cells[agent, "info.alive"] = cell(info.alive[agent], upcoming)
        cells["env", "info.episode_over"] = cell(info.episode_over, episode) if rewards else None
        episode = next_episode
        yield cells


def cell(values, colour):
    return (str(values[0]) if values.dtype == bool else f"{values[0]:g}"), colour


def text(x, y, words, anchor="middle", bold=False):
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{weight}>{words}</text>'


def box(x, y, width, colour):
    return f'<rect x="{x}" y="{y}" width="{width}" height="{HEIGHT - 2}" fill="{colour}"/>'


def diagram():
    table = list(columns())
    parts = []
    for number, (title, event) in enumerate(COLUMNS):
        x = LEFT + number * WIDTH + WIDTH // 2
        parts += [text(x, 20, title, bold=True), text(x, 38, event)]
    y = TOP
    previous = None
    for owner, name in table[0]:
        if owner != previous:
            y += 10 * (previous is not None)
            parts.append(text(10, y + 15, owner, "start", bold=True))
        parts.append(text(LEFT - 10, y + 15, name, "end"))
        for number, cells in enumerate(table):
            if cells[owner, name]:
                (words, colour) = cells[owner, name]
                x = LEFT + number * WIDTH
                is_an_ending = words == "True" and name not in ("info.acted", "info.alive")
                parts.append(box(x, y, WIDTH - 2, colour))
                parts.append(text(x + WIDTH // 2, y + 15, words, bold=is_an_ending))
        y = y + HEIGHT
        previous = owner
    for number, (colour, meaning) in enumerate(LEGEND.items()):
        x = LEFT + number * 2 * WIDTH
        parts += [box(x, y + 14, 30, colour), text(x + 38, y + 29, meaning, "start")]
    parts.append(text(LEFT, y + 56, "Each agent sees 10 x the episode + the step.", "start"))
    size = f'width="{LEFT + len(COLUMNS) * WIDTH + 10}" height="{y + 70}"'
    view = f'viewBox="0 0 {LEFT + len(COLUMNS) * WIDTH + 10} {y + 70}"'
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {view} {font}>'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (Path(__file__).parents[1] / "step.svg").write_text(diagram())
