"""The command line: `supersuit-ng check`, `inspect` or `describe`, and a target."""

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
from .testing.checked_factory import CheckedFactory
from .testing.describe import describe
from .testing.inspection import inspect_env

_TARGET = "module:factory, file.py:factory, or a PettingZoo registry id such as classic/rps-v2"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="supersuit-ng",
        epilog="Exit codes: 0, 1 for a failed check or a finding, 2 for bad usage.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser("check", help="run the conformance checks on an env")
    show = commands.add_parser("describe", help="print an env's layers and their spaces")
    inspect = commands.add_parser("inspect", help="show each layer's values and time")
    for command in (check, inspect, show):
        command.add_argument("target", metavar="TARGET", help=_TARGET)
        command.add_argument(
            "--api", choices=["aec", "parallel"], default="aec", help="for a registry id (aec)"
        )
    for command in (check, inspect):
        command.add_argument("--json", action="store_true", help="print the report as JSON")
        command.add_argument("--seed", type=_at_least(0), default=0, help="the first seed (0)")
    count = _at_least(1)
    check.add_argument("--episodes", type=count, default=3, help="episodes for each check (3)")
    check.add_argument("--max-steps", type=count, default=500, help="steps for each episode (500)")
    inspect.add_argument("--steps", type=count, default=200, help="steps of random play (200)")
    inspect.add_argument("--html", type=Path, metavar="FILE", help="write the report as a page")
    return parser


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be at least {least}")
        return int(text)

    return integer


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
        return pkgutil.resolve_name(target)
    sys.path.insert(0, str(Path(source).resolve().parent))
    first, *rest = name.split(".")
    names = runpy.run_path(source, run_name=Path(source).stem)
    if first not in names:
        raise AttributeError(f"{source} defines no {first!r}")
    return reduce(getattr, rest, names[first])


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit code."""
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What an env prints is no part of the JSON.
            factory = _factory(options.target, options.api)
            CheckedFactory(factory)
    except (Exception, SystemExit) as error:
        parser.error(f"can't build {options.target!r} ({_TARGET}): {type(error).__name__}: {error}")
    if options.command == "describe":
        describe(factory)
        return 0
    if options.command == "inspect":
        with contextlib.redirect_stdout(sys.stderr):
            inspection = inspect_env(factory, options.steps, options.seed)
        print(json.dumps(inspection.to_dict(), indent=2) if options.json else inspection)
        if options.html:
            try:
                options.html.expanduser().write_text(inspection.to_html(), encoding="utf-8")
            except OSError as error:
                parser.error(f"can't write the page: {error}")
        return 1 if inspection.findings else 0
    report = check_env(
        factory, seed=options.seed, episodes=options.episodes, max_steps=options.max_steps
    )
    print(json.dumps(report.to_dict(), indent=2) if options.json else report)
    return 0 if report.ok else 1


if __name__ == "__main__":
    sys.exit(main())
