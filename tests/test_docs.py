"""The code in the README, the manual and the docstrings runs, and the manual is complete."""

import doctest
import importlib
import pkgutil
import re
import textwrap

import gymnasium
import numpy as np
import pettingzoo
import pytest

import supersuit_ng as ss
from tests.catalogue import ENTRIES
from tests.helpers import ROOT, require

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def needs_sb3(code):
    return "sb3(" in re.sub("#.*", "", code) or "stable_baselines3" in code


def page_cases():
    for page in PAGES:
        blocks = blocks_of(page)
        if any('"ray"' in block for block in blocks):
            yield pytest.param(page, "ray", marks=pytest.mark.ray, id=page.name)
        elif blocks:
            yield pytest.param(page, None, id=page.name)
            if any(map(needs_sb3, blocks)):
                yield pytest.param(page, "sb3", id=f"{page.name} with sb3")


@pytest.mark.parametrize(("page", "extra"), list(page_cases()))
def test_a_pages_code_runs(page, extra, request, tmp_path, monkeypatch):
    if extra == "ray":
        request.getfixturevalue("ray")
    elif extra == "sb3":
        require("stable_baselines3")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks_of(page):
        if extra == "sb3" or not needs_sb3(block):
            exec(compile(textwrap.dedent(block), page.name, "exec"), names)
    assert names["ss"] is ss


def docstring_tests():
    for found in pkgutil.walk_packages(ss.__path__, "supersuit_ng."):
        if not found.name.endswith(("_vec_env", "sb3_wrapper")):  # They import torch.
            tests = doctest.DocTestFinder().find(importlib.import_module(found.name))
            yield from (test for test in tests if test.examples)


@pytest.mark.parametrize("test", list(docstring_tests()), ids=lambda test: test.name)
@pytest.mark.filterwarnings("ignore:ReplaceNaN")
def test_a_docstrings_example_runs(test, tmp_path, monkeypatch):
    if any(needs_sb3(example.source) for example in test.examples):
        require("stable_baselines3")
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()
