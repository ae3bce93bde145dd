"""What `inspect_env` reports."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

from .._util.html import Markup, element, table

_HEADER = ("layer", "us a step", "low", "high", "deviation", "constant", "rewarded")
_LEGEND = (
    "low, high and deviation are of the observations. constant is the share of their entries that "
    "never change, and rewarded the share of rewards that are not zero."
)


@dataclass(frozen=True)
class LayerReport:
    """One layer of an `Inspection`. Values are over all agents, and NaN where there were none.

    >>> layer = ss.inspect_env(lambda: gymnasium.make("CartPole-v1").unwrapped).layers[0]
    >>> layer.name, layer.constant_share, layer.rewarded_share
    ('the bare env CartPoleEnv', 0.0, 1.0)
    """

    name: str
    """That of its class."""
    title: str
    """The layer's name, with any arguments."""
    spaces: list[str]
    """A line for each kind of agent."""
    microseconds: float
    """Its own time for each step of the whole stack, resets included."""
    low: float
    """The lowest finite entry of its observations. Action masks don't count as such."""
    high: float
    """The highest."""
    deviation: float
    """The standard deviation of a sample of all entries."""
    constant_share: float
    """The share of an agent's entries that never change."""
    rewarded_share: float
    """The share of its rewards that are not zero."""
    _pictures: str = field(default="", repr=False)

    def _cells(self) -> list[str]:
        numbers = [f"{value:.3g}" for value in (self.low, self.high, self.deviation)]
        shares = [f"{value:.0%}" for value in (self.constant_share, self.rewarded_share)]
        cells = [f"{self.microseconds:,.0f}", *numbers, *shares]
        return ["" if "nan" in cell else cell for cell in cells]


@dataclass(frozen=True, repr=False)
class Inspection:
    """What `inspect_env` found. Printed it is a table, and a notebook shows it with pictures.

    >>> report = ss.inspect_env(lambda: ss.flatten_v0(gymnasium.make("CartPole-v1").unwrapped))
    >>> [layer.name for layer in report.layers], report.findings
    (['the bare env CartPoleEnv', 'Flatten'], [])
    """

    env: str
    """The name of the env."""
    steps: int
    """How many steps were played."""
    layers: list[LayerReport]
    """Innermost first. Each modifier counts as one."""
    findings: list[str]
    """What would spoil training: sentences that name the layer and the cure."""

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data for JSON, without pictures, and with None for NaN."""
        layers = [
            {
                name: None if isinstance(value, float) and not math.isfinite(value) else value
                for name, value in dataclasses.asdict(layer).items()
                if not name.startswith("_")
            }
            for layer in self.layers
        ]
        return {"env": self.env, "steps": self.steps, "layers": layers, "findings": self.findings}

    def to_html(self) -> str:
        """A whole page, which has no script and fetches nothing."""
        head = element("head", Markup('<meta charset="utf-8">'), element("title", self.env))
        body = element("body", self._repr_html_(), style="font:14px system-ui,sans-serif")
        return f'<!DOCTYPE html>\n<html lang="en">{head}{body}</html>\n'

    def _new_spaces(self, index: int) -> list[str]:
        spaces = self.layers[index].spaces
        return [] if index and spaces == self.layers[index - 1].spaces else spaces

    def _heading(self) -> str:
        return f"{self.env}, over {self.steps} steps of random play"

    def __repr__(self) -> str:
        width = max(len(layer.name) for layer in self.layers)

        def line(name: str, *cells: str) -> str:
            return f"{name:{width}}{''.join(f'{cell:>11}' for cell in cells)}".rstrip()

        lines = [self._heading(), line(*_HEADER)]
        for index, layer in enumerate(self.layers):
            lines.append(line(layer.name, *layer._cells()))
            lines += [f"    {text}" for text in self._new_spaces(index)]
        return "\n".join(lines + ([f"! {text}" for text in self.findings] or ["No findings."]))

    def _repr_html_(self) -> Markup:
        rows = []
        for index, layer in enumerate(self.layers):
            spaces = [element("div", text, style="opacity:.65") for text in self._new_spaces(index)]
            name = element("div", element("b", layer.title), *spaces, style="max-width:32em")
            rows.append((name, *layer._cells(), Markup(layer._pictures)))
        style = "margin:4px 0;padding:4px 10px;border-left:4px solid "
        findings = [element("p", text, style=f"{style}#d1242f") for text in self.findings]
        return element(
            "div",
            element("p", element("b", self._heading())),
            *findings or [element("p", "No findings.", style=f"{style}#1a8a3a")],
            table((*_HEADER, "observations"), rows, "lrrrrrrl"),
            element("p", _LEGEND, style="opacity:.65"),
        )
