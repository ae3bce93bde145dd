"""The public names, and the direction of imports."""

import ast
import inspect
from pathlib import Path

import supersuit_ng as ss
from tests.helpers import run_python

PACKAGE = Path(ss.__file__).parent
LAYERS = ["_util", "spaces", "modifiers", "wrappers", "vector", "adapters", "compat"]
TOOLS = {"evaluation", "checkpoint", "testing", "__main__", "__init__"}

# Classes that users get from a function, and never build.
RETURNED = ("VectorEnv", "TurnVectorEnv")
# What other parts of the package call on public classes.
INTERNAL = {
    *(
        "read_actions",
        "results",
        "reset_envs",
        "step_with",
        "observations",
        "take_first_turn",
        "note_loaded_state",
    ),
    *("chosen_leaves", "rearrange", "extra", "extra_space", "present_mask", "modifier", "mixed"),
    *("is_learner", "may_oppose", "steps_applied", "explained"),
    *("layer_by_api", "draw_count", "noop", "method", "others", "close_extras"),
    *("start", "release", "absent_chain", "has_played", "uses", "copies"),
}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members(name, kind):
    for member in sorted({*dir(kind), *getattr(kind, "__dataclass_fields__", ())} - INTERNAL):
        owner = next((base for base in kind.__mro__ if member in vars(base)), kind)
        inherited = issubclass(kind, ss.Modifier) and kind not in (ss.Modifier, ss.LeafModifier)
        if (
            not member.startswith("_")
            and owner.__module__.startswith("supersuit_ng")
            and not inherited
        ):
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
    pinned = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    assert sorted(public_api()) == pinned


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


def test_importing_loads_no_extra_and_a_missing_one_is_named():
    code = """
import sys
import supersuit_ng as ss
assert not {"torch", "ray", "tqdm", "imageio", "pygame", "cv2"} & set(sys.modules)
sys.modules["stable_baselines3"] = None
ss.to_sb3(None)
"""
    assert "comes with the extra 'sb3'" in run_python("-c", code, check=False).stderr
