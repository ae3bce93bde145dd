"""The code in the README, the manual and the docstrings runs, and the manual is complete."""

import dataclasses
import doctest
import importlib
import inspect
import pkgutil
import re
import runpy

import gymnasium
import numpy as np
import pettingzoo
import pytest

import supersuit_ng as ss
from tests.catalogue import ENTRIES
from tests.helpers import ROOT, require

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

TUTORIAL = ROOT / "docs" / "tutorial.md"
SLOW_PAGES = {"modifiers.md"}  # It runs the checkers five times.

# What a piece of code mentions, the module that it then needs, and the marker of its test.
EXTRAS = {
    r"sb3(_teams)?\(|stable_baselines3": ("stable_baselines3", ()),
    r"to_torchrl\(": ("torchrl", pytest.mark.trainer),
    r"to_skrl\(": ("skrl", pytest.mark.trainer),
    r"import vmas": ("vmas", pytest.mark.trainer),
    r"tianshou": ("tianshou", pytest.mark.trainer),
    r"to_agilerl\(": ("agilerl", pytest.mark.pinned_trainer),
    r"ray\.rllib|to_rllib\(": ("ray.rllib", pytest.mark.pinned_trainer),
    r'"ray"': ("ray", pytest.mark.ray),
}
NO_EXTRA = (None, ())
NEED_A_TRAINER = (
    "_vec_env",
    "_specs",
    "rllib_env",
    "tianshou_env",
    "sb3_wrapper",
    "sb3_statistics",
    "sb3_teams",
)


def extra_for(code):
    code = re.sub("#.*", "", code)
    return next((extra for sign, extra in EXTRAS.items() if re.search(sign, code)), NO_EXTRA)


def examples_of(page):
    """Each block of code, with the output that is shown right after it, if any is."""
    pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)


def page_cases():
    for page in sorted(set(PAGES) - {TUTORIAL}):
        for module, marks in dict(extra_for(code) for code, _ in examples_of(page)).items():
            marks = pytest.mark.slow if page.name in SLOW_PAGES and not module else marks
            yield pytest.param(page, module, marks=marks, id=f"{page.name} {module or ''}".strip())


@pytest.mark.parametrize(("page", "module"), list(page_cases()))
def test_a_pages_code_runs_and_prints_what_it_shows(
    page, module, request, tmp_path, monkeypatch, capsys
):
    if module == "ray":
        request.getfixturevalue("ray")
    elif module:
        require(module)
    monkeypatch.chdir(tmp_path)
    examples = [own for own in examples_of(page) if extra_for(own[0])[0] in (None, module)]
    assert run_examples(page, examples, capsys)["ss"] is ss


def run_examples(page, examples, capsys):
    names = {"__name__": "__main__"}
    for code, shown in examples:
        exec(compile(code, page.name, "exec"), names)
        printed = capsys.readouterr().out
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert not shown or doctest.OutputChecker().check_output(shown, printed, flags), printed
    return names


@pytest.mark.slow
def test_the_tutorial_runs_and_learns(tmp_path, monkeypatch, capsys, stopped_clock):
    require("sb3_contrib")
    require("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    first, *_, last = run_examples(TUTORIAL, examples_of(TUTORIAL), capsys)["curve"].values()
    assert last > first
    assert (tmp_path / "curve.png").exists()


def docstring_cases():
    for found in pkgutil.walk_packages(ss.__path__, "supersuit_ng."):
        if not found.name.endswith(NEED_A_TRAINER):  # They import torch.
            for test in doctest.DocTestFinder().find(importlib.import_module(found.name)):
                if test.examples:
                    module, marks = extra_for("".join(e.source for e in test.examples))
                    yield pytest.param(test, module, marks=marks, id=test.name)


@pytest.mark.parametrize(("test", "module"), list(docstring_cases()))
@pytest.mark.filterwarnings("ignore:ReplaceNaN")
def test_a_docstrings_example_runs(test, module, tmp_path, monkeypatch):
    if module:
        require(module)
    monkeypatch.chdir(tmp_path)
    test.globs = {"ss": ss, "np": np, "gymnasium": gymnasium, "pettingzoo": pettingzoo}
    output = []
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, out=output.append)
    assert not result.failed, "".join(output)


def checks_output(thing):
    return any(example.want for example in doctest.DocTestParser().get_examples(thing.__doc__))


def test_every_public_name_has_an_example():
    modules = ss, ss.testing, ss.compat
    public = [getattr(module, name) for module in modules for name in module.__all__]
    assert [thing for thing in public if callable(thing) and not checks_output(thing)] == []


def test_every_public_docstring_lists_its_arguments():
    given_to_users = {"VectorEnv", "TurnVectorEnv", "Turn", "DeprecatedWrapper"}
    for module in (ss, ss.testing, ss.compat):
        for name in set(module.__all__) - given_to_users:
            thing = getattr(module, name)
            if callable(thing) and not dataclasses.is_dataclass(thing):
                section = inspect.getdoc(thing).partition("\nArgs:\n")[2].partition("\n\n")[0]
                listed = re.findall(r"^    \**(\w+): ", section, re.MULTILINE)
                assert listed == list(inspect.signature(thing).parameters), name


def test_the_reference_table_is_complete_and_its_names_exist():
    table = (ROOT / "docs" / "wrappers.md").read_text()
    rows = [line.split("|")[1:-1] for line in table.splitlines() if line.startswith("| `")]
    assert {re.search(r"\w+", row[0])[0] for row in rows} == {e.name for e in ENTRIES.values()}
    listed = [{name for row in rows for name in re.findall(r"`(\w+)`", row[i])} for i in (3, 4, 5)]
    functions = vars(importlib.import_module("supersuit_ng.compat.wrappers"))
    assert listed[0] == {
        name for name in ss.__all__ if re.search(r"_v\d$", name) and name in functions
    }
    assert listed[1] <= set(pettingzoo.utils.wrappers.__all__)
    assert listed[2] <= set(gymnasium.wrappers.__all__)


def test_every_public_name_is_in_the_api_reference_once():
    pages = "".join(page.read_text() for page in (ROOT / "docs" / "api").glob("*.md"))
    modules = ss, ss.testing, ss.compat
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    public = public - {"supersuit_ng.testing"} | {"supersuit_ng.compat.SB3VecEnvWrapper"}
    assert sorted(re.findall(r"^::: (\S+)", pages, re.MULTILINE)) == sorted(public)


def test_the_diagram_shows_what_a_vector_env_returns():
    drawn = runpy.run_path(str(ROOT / "docs" / "tools" / "draw_step.py"))["diagram"]()
    assert drawn == (ROOT / "docs" / "step.svg").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https://)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()
