"""The public names, and the direction of imports."""

import ast
import graphlib
import inspect
from pathlib import Path

import pytest

import supersuit_ng as ss
from supersuit_ng.modifiers.core.base import BaseModifier
from tests.envs import A, AECWorld, B, ParallelWorld
from tests.helpers import copies_in, run_python

PACKAGE = Path(ss.__file__).parent
LAYERS = ["_util", "spaces", "modifiers", "wrappers", "vector", "checkpoint", "adapters", "compat"]
TOOLS = {"evaluation", "testing", "__main__", "__init__"}
PINNED = Path(__file__).with_name("public_api.txt").read_text().splitlines()

# Classes that users get from a function, and never build.
RETURNED = ("VectorEnv", "TurnVectorEnv")
# What other parts of the package call on public classes.
INTERNAL = set(
    """
    admit all_copies attach begin_episode begin_episodes changes chosen_leaves close_extras
    copies_of count draw explained forget_absent has_hook has_info_hooks is_learner is_possible
    layer_by_api leaf_side learners may_have may_oppose meet modifier_name needs_turns noop
    note_loaded_state others outer_spaces position_of release start steps_applied take_first_turn
    types_actions
    """.split()  # noqa: SIM905
)
INTERNAL_IN = {"ModifierRegistry": {"shared_state", "states"}}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("supersuit_ng")]
    declared = {member for base in ours for member in inspect.get_annotations(base)}
    inherited = issubclass(kind, BaseModifier) and not name.endswith("Modifier")
    for member in sorted({*dir(kind), *declared} - INTERNAL - INTERNAL_IN.get(name, set())):
        owner = next((base for base in kind.__mro__ if member in vars(base)), kind)
        if not member.startswith("_") and owner in ours and not inherited:
            found = vars(owner).get(member)
            yield f"{name}.{member}{signature(found) if inspect.isfunction(found) else ''}"


def public_api():
    for prefix, module in (("", ss), ("testing.", ss.testing), ("compat.", ss.compat)):
        for name in module.__all__:
            thing = getattr(module, name)
            built = callable(thing) and name not in (*RETURNED, "DeprecatedWrapper")
            yield f"{prefix}{name}{signature(thing) if built else ''}"
            if isinstance(thing, type):
                yield from members(prefix + name, thing)


def test_the_public_names_and_signatures_are_pinned():
    """Programs rely on every line of this file. Add to it; never take from it."""
    assert sorted(public_api()) == PINNED


@pytest.mark.parametrize(
    ("make", "attributes"),
    [
        (
            lambda: ss.vectorize(ParallelWorld, 3, groups="type"),
            {
                "num_envs": 3,
                "possible_agents": [A, B],
                "members": {"red": [A], "blue": [B]},
                "autoreset": "SameStep",
                "api": "Parallel",
                "render_mode": "rgb_array",
                "metadata": ParallelWorld.metadata,
            },
        ),
        (lambda: ss.vectorize_turns(AECWorld, 3), {"num_envs": 3, "possible_agents": [A, B]}),
        (lambda: ss.single_agent(AECWorld(), B), {"agent": B}),
        (lambda: ss.WorkerError("", [1]), {"env_ids": [1]}),
    ],
)
def test_documented_attributes_of_instances(make, attributes):
    thing = make()
    assert {name: getattr(thing, name) for name in attributes} == attributes


def test_what_a_modifiers_copy_can_read():
    env = ss.wrap(ParallelWorld(), ss.Modifier())
    first, second = copies_in(env)
    assert (first.agent, list(first.roster)) == (A, [A, B])
    assert first.roster[A] == (first.inner_observation_space, first.inner_action_space)
    assert first.shared_state is second.shared_state


@pytest.mark.parametrize(
    "name", [line.partition("(")[0] for line in PINNED if "keys=None, agents=None" in line]
)
def test_keys_and_agents_are_passed_on(name):
    kind = getattr(ss, name)
    needed = {"Cast": [int], "Resize": [1, 1], "Crop": [1] * 4, "ClipObservation": [0, 1]}
    parameters = inspect.signature(kind).parameters.values()
    arguments = needed.get(name, [2 for p in parameters if p.default is p.empty])
    modifier = kind(*arguments, keys=["a", ("b", 0)], agents=[A])
    assert (modifier.keys, modifier.agents) == ((("a",), ("b", 0)), (A,))


def our_imports(path):
    package = path.relative_to(PACKAGE.parent).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            targets = [
                [*base, *filter(None, (node.module or "").split(".")), n.name] for n in node.names
            ]
        else:
            targets = (
                [n.name.split(".") for n in node.names] if isinstance(node, ast.Import) else []
            )
        yield from ([*parts, "__init__"][1] for parts in targets if parts[0] == "supersuit_ng")


def test_imports_point_one_way():
    def level(part):
        return len(LAYERS) if part in TOOLS else LAYERS.index(part)

    edges = {
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), target)
        for path in PACKAGE.rglob("*.py")
        for target in our_imports(path)
    }
    assert ("wrappers", "modifiers") in edges
    assert [(source, target) for source, target in edges if level(target) > level(source)] == []


def test_no_modules_import_each_other_in_a_circle():
    def imported(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = path.parents[node.level - 1] / (node.module or "").replace(".", "/")
                modules = [source / f"{name.name}.py" for name in node.names]
                yield from [source.with_suffix(".py")] if not source.is_dir() else modules

    graph = {path: set(imported(path)) for path in PACKAGE.rglob("*.py")}
    order = list(graphlib.TopologicalSorter(graph).static_order())  # It raises at a circle.
    assert PACKAGE / "checkpoint" / "file.py" in graph[PACKAGE / "checkpoint" / "saving.py"]
    core = PACKAGE / "modifiers" / "core"
    assert order.index(core / "modifier.py") < order.index(core / "registry.py")


def test_importing_loads_no_extra_and_a_missing_one_is_named():
    code = """
import sys
import supersuit_ng as ss
assert not {"torch", "ray", "tqdm", "imageio", "pygame", "cv2"} & set(sys.modules)
sys.modules["stable_baselines3"] = None
ss.to_sb3(None)
"""
    assert "comes with the extra 'sb3'" in run_python("-c", code, check=False).stderr
