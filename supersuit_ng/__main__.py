"""The command line: `supersuit-ng check TARGET` and `supersuit-ng describe TARGET`."""

import argparse
import contextlib
import importlib
import json
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pettingzoo

from .testing import check_env
from .testing.describe import describe
from .vector.factories import as_factory
from .wrappers.layers import api_of, possible_agents_of

_TARGET = "module:factory, file.py:factory, or a PettingZoo registry id such as classic/rps-v2"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="supersuit-ng", epilog="Exit codes: 0, 1 for a failed check, 2 for bad usage."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser("check", help="run the conformance checks on an env")
    show = commands.add_parser("describe", help="print an env's layers and their spaces")
    for command in (check, show):
        command.add_argument("target", metavar="TARGET", help=_TARGET)
        command.add_argument(
            "--api", choices=["aec", "parallel"], default="aec", help="for a registry id (aec)"
        )
    check.add_argument("--json", action="store_true", help="print the report as JSON")
    check.add_argument("--seed", type=int, default=0, help="the first episode's seed (0)")
    check.add_argument("--episodes", type=int, default=3, help="episodes for each check (3)")
    check.add_argument("--max-steps", type=int, default=500, help="steps for each episode (500)")
    return parser


def _factory(target: str, api: Any) -> Callable[[], Any]:
    source, colon, name = target.rpartition(":")
    if not colon:
        if not hasattr(pettingzoo, "make"):
            raise ValueError(
                f"PettingZoo {pettingzoo.__version__} has no registry of ids. Name a factory, "
                "such as pettingzoo.classic.tictactoe_v3:env"
            )
        if target.startswith("mpe/"):
            importlib.import_module("mpe2")  # It registers its envs when it is imported.
        return partial(pettingzoo.make, api, target)
    if not source.endswith(".py"):
        sys.path.insert(0, os.getcwd())  # As `python -m` does, and a console script doesn't.
        return as_factory(pkgutil.resolve_name(target))
    sys.path.insert(0, str(Path(source).resolve().parent))
    first, *rest = name.split(".")
    names = runpy.run_path(source, run_name=Path(source).stem)
    if first not in names:
        raise AttributeError(f"{source} defines no {first!r}")
    return as_factory(reduce(getattr, rest, names[first]))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit code."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if (
        options.command == "check"
        and min(options.seed + 1, options.episodes, options.max_steps) < 1
    ):
        parser.error("--seed must be at least 0, and --episodes and --max-steps at least 1")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What an env prints is no part of the JSON.
            factory = _factory(options.target, options.api)
            env = factory()
            has_agents = api_of(env) and possible_agents_of(env)
    except (Exception, SystemExit) as error:
        parser.error(f"can't build {options.target!r} ({_TARGET}): {type(error).__name__}: {error}")
    with contextlib.closing(env):
        if options.command == "describe":
            if not has_agents:
                env.reset(seed=0)
            describe(env)
            return 0
    report = check_env(
        factory, seed=options.seed, episodes=options.episodes, max_steps=options.max_steps
    )
    print(json.dumps(report.to_dict(), indent=2) if options.json else report)
    return 0 if report.ok else 1


if __name__ == "__main__":
    sys.exit(main())
