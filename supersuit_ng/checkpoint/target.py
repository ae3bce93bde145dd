"""`Target`: an env or a vector env whose wrappers are saved, loaded or frozen."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from .._util.arguments import several
from .._util.descriptions import is_built_in
from .._util.extras import is_instance
from .._util.names import AgentSelection, label
from ..spaces.values import are_same, without
from ..vector.base import VectorBase
from ..vector.outer_layers import borrowed_vector_env, envs_held_by, vector_layers
from ..vector.pool import EnvPool
from ..vector.shard.commands import Apply, GetResets, SetResets
from ..vector.sync import Merged
from ..wrappers import learning
from ..wrappers.foreign_normalisers import (
    is_torchrl_normaliser,
    set_layer_frozen,
    why_not_freezable,
)
from ..wrappers.layers import Env, bare_env
from .learners import Entry
from .matching import FORMAT, matched, upgraded
from .stack import Outline, Stack

Agents = list[Hashable] | None
Entries = list[Entry | None]


@contextlib.contextmanager
def opened(target: object) -> Iterator["EnvTarget | VectorTarget"]:
    """An env, or a vector env that may be inside adapters and their wrappers."""
    if isinstance(target, Env):
        yield EnvTarget(target)
        return
    *outer, venv = vector_layers(target)
    if envs := envs_held_by(outer[-1]) if outer else []:
        venv = borrowed_vector_env(envs)
        outer.pop()
    if not isinstance(venv, VectorBase):
        raise TypeError(
            "expected an env, one of supersuit_ng's vector envs, a DummyVecEnv or a SyncVectorEnv, "
            f"not {target!r}. To run envs on workers, use vectorize"
        )
    wrappers = [own for layer in reversed(outer) for own in _foreign_wrappers(layer)]
    with venv.checkpoint_parts() as (pool, registries):
        yield VectorTarget(pool, registries, wrappers, envs)


def _foreign_wrappers(layer: Any) -> list[Any]:
    """What of a layer round a vector env belongs in a checkpoint."""
    if is_instance(layer, "torchrl.envs", "TransformedEnv"):
        return list(filter(is_torchrl_normaliser, layer.transform.modules()))
    is_ours = is_built_in(layer) or is_instance(layer, "torchrl.envs", "EnvBase")
    return [] if is_ours else [layer]


def outline_of(env_or_venv: object) -> Outline:
    """What the stack of an env, or of a vector env's first, is made of."""
    with opened(env_or_venv) as target:
        return target.outline()


class EnvTarget:
    """An env on its own."""

    def __init__(self, env: Env) -> None:
        self._env = env

    def outline(self) -> Outline:
        """What its stack is made of."""
        return _outline(self._env)

    def identities(self) -> set[int]:
        """What it has in common with every other view of the same env."""
        return {id(self._env.unwrapped)}

    def call_before_resets(self, function: Callable[[], None] | None) -> None:
        """Have each reset begin with `function`, in place of any earlier one."""
        learning.call_before_resets(self._env, function)

    def read(self) -> dict[str, Any]:
        """The env's checkpoint."""
        learning.take_first_turn(self._env)
        stack = Stack.of_env(self._env)
        return _checkpoint(stack.outline, stack.entries()[0])

    def write(self, state: Any, strict: bool, agents: Iterable[Hashable] | None) -> None:
        """Load a checkpoint, or raise `ValueError` and change nothing."""
        stack = Stack.of_env(self._env)
        saved = matched(upgraded(state), stack.outline, strict)
        stack.load(_checked(stack, [saved], _chosen(agents, stack.outline)))

    def set_frozen(self, frozen: bool) -> None:
        """Stop or resume learning."""
        if frozen:
            _raise_any([learning.freezing_problem(self._env)])
        learning.set_frozen(self._env, frozen)


class VectorTarget:
    """A vector env has wrappers inside each env, modifiers on itself, and others' round it."""

    def __init__(
        self, pool: EnvPool, registries: Sequence[Any], wrappers: list[Any], borrowed: list[Env]
    ) -> None:
        self._pool = pool
        self._borrowed = borrowed
        """The envs, if another library's vector env steps them, and `pool` is only ours for now."""
        self._registries = registries
        self._wrappers = wrappers
        self._outside = Stack()
        self._outside.outline.agents = list(pool.layout.agents)
        for registry in registries:
            self._outside.add_registry(registry)
        for wrapper in wrappers:
            self._outside.add_layer(wrapper)

    def identities(self) -> set[int]:
        """What it has in common with every other view of the same envs."""
        bare = [] if self._pool.has_workers else self._in_all_envs(_bare_env_id)
        return {id(self._pool), *bare}

    def call_before_resets(self, function: Callable[[], None] | None) -> None:
        """Have each reset begin with `function`, in place of any earlier one."""
        self._pool.before_reset = function
        for env in self._borrowed:
            learning.call_before_resets(env, function)

    def _in_all_envs(self, function: Callable[[Env], Any]) -> list[Any]:
        return self._pool.dispatcher.apply(self._pool.all_ids, function)

    def outline(self) -> Outline:
        """What the first env's stack is made of."""
        return self._pool.dispatcher.apply([0], _outline)[0] + self._outside.outline

    def read(self) -> dict[str, Any]:
        """Its checkpoint: the first env's with all envs' statistics, and how the others differ."""
        pool = self._pool
        inside = self._in_all_envs(partial(_read, merged=pool.statistics.preview(frozen_too=True)))
        outside = self._outside.entries(pool.num_envs)
        by_env = [
            _checkpoint(outline + self._outside.outline, inner + outer)
            for (outline, inner), outer in zip(inside, outside, strict=True)
        ]
        state = dict(by_env[0], learned=list(map(_without_open_returns, by_env[0]["learned"])))
        differences = [_differences(own, state) for own in by_env]
        if any(len(own) > 1 or any(own["learned"]) for own in differences):
            state["by_env"] = differences
        if sync := pool.statistics.state_dict():
            state["sync"] = sync
        resets = pool.dispatcher.ask(pool.all_ids, GetResets)
        if any(count is not None for count in resets):
            state["resets"] = [count or 0 for count in resets]
        return state

    def write(self, state: Any, strict: bool, agents: Iterable[Hashable] | None) -> None:
        """Load a checkpoint, or raise `ValueError` and change nothing."""
        pool = self._pool
        state = upgraded(state)
        by_env = state["by_env"]
        if len(by_env) != pool.num_envs:
            learned = list(map(_without_open_returns, state["learned"]))
            by_env = [dict(state, learned=learned)] * pool.num_envs
        outlines = self._in_all_envs(_outline)
        chosen = _chosen(agents, outlines[0] + self._outside.outline)
        merged = {} if chosen is None else pool.statistics.preview(frozen_too=True)
        checks: list[Any] = []
        outside = []
        for saved, outline in zip(by_env, outlines, strict=True):
            entries = matched(saved, outline + self._outside.outline, strict)
            cut = len(outline.learners)
            checks.append(partial(_check, saved=entries[:cut], agents=chosen, merged=merged))
            outside.append(entries[cut:])
        inside = pool.dispatcher.apply_each(checks)
        _raise_any(own for own in inside if isinstance(own, str))
        outside = _checked(self._outside, outside, chosen)
        progress = pool.statistics.checked_progress(state["sync"]) if chosen is None else None

        loads: list[Any] = [partial(_load, entries=entries) for entries in inside]
        pool.statistics.start_from(pool.dispatcher.apply_each(loads), progress)
        for env_id, load in enumerate(loads):
            pool.recovery.repeat_first("state", Apply([env_id], load))
        self._outside.load(outside)
        if state["resets"] and chosen is None:
            pool.dispatcher.ask(pool.all_ids, partial(SetResets, counts=state["resets"]))
            pool.recovery.repeat_first("resets", SetResets(pool.all_ids, state["resets"]))

    def set_frozen(self, frozen: bool) -> None:
        """Stop or resume learning."""
        if frozen:
            _raise_any(self._in_all_envs(learning.freezing_problem))
            _raise_any(map(why_not_freezable, self._wrappers))
        self._pool.statistics.set_frozen(frozen)
        learning.stop_learning(self._registries, "frozen", frozen)
        for wrapper in self._wrappers:
            set_layer_frozen(wrapper, frozen)


def _checkpoint(outline: Outline, learned: list[Entry]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "stack": outline.names,
        "config": outline.config,
        "agents": list(map(label, outline.agents)),
        "learned": learned,
    }


def _differences(own: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
    """What of one env's state differs from the first's. An equal entry is None."""
    differences = {
        k: own[k] for k in ("stack", "config", "agents") if not are_same(own[k], first[k])
    }
    differences["learned"] = [
        None if are_same([entry], first["learned"][place : place + 1]) else entry
        for place, entry in enumerate(own["learned"])
    ]
    return differences


def _without_open_returns(entry: Entry) -> Entry:
    """Each of those is one sample, which must not be counted again in every env."""
    return without(entry, ["open_returns"])


def _chosen(agents: Iterable[Hashable] | None, outline: Outline) -> Agents:
    if agents is None:
        return None
    selection = AgentSelection(several("agents", agents)).among("agents=[...]", outline.agents)
    return [agent for agent in outline.agents if agent in selection]


def _checked(stack: Stack, by_env: list[Entries], agents: Agents) -> list[Entries]:
    """What to load into a stack for each env, or a `ValueError`."""
    if agents is not None:
        by_env = [
            [
                saved and learner.mixed(own, saved, agents)
                for learner, own, saved in zip(stack.learners, present, entries, strict=True)
            ]
            for present, entries in zip(stack.entries(len(by_env)), by_env, strict=True)
        ]
    for learner, *entries in zip(stack.learners, *by_env, strict=True):
        for entry in {id(entry): entry for entry in entries if entry}.values():
            learner.check(entry)
    return by_env


def _raise_any(problems: Iterable[str | None]) -> None:
    for problem in problems:
        if problem is not None:
            raise ValueError(problem)


# The rest runs where an env of a vector env lives.


def _bare_env_id(env: Env) -> int:
    return id(bare_env(env))


def _outline(env: Env) -> Outline:
    return Stack.of_env(env).outline


@contextlib.contextmanager
def _as_if_synced(env: Env, merged: Merged) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for key, store in learning.statistics_stores(env).items():
            undo.enter_context(store.saving(merged.get(key, {})))
        yield


def _read(env: Env, merged: Merged) -> tuple[Outline, list[Entry]]:
    stack = Stack.of_env(env)
    with _as_if_synced(env, merged):
        return stack.outline, stack.entries()[0]


def _check(env: Env, saved: Entries, agents: Agents, merged: Merged) -> Entries | str:
    """What to load, or else why not. An exception would be taken for the env's own."""
    try:
        with _as_if_synced(env, merged) if merged else contextlib.nullcontext():
            return _checked(Stack.of_env(env), [saved], agents)[0]
    except ValueError as error:
        return str(error)


def _load(env: Env, entries: Entries) -> Merged:
    Stack.of_env(env).load([entries])
    stores = learning.statistics_stores(env)
    return {key: store.drain(0, arrived=0)[0].loaded or {} for key, store in stores.items()}
