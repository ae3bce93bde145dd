"""What all our vector envs offer, whatever their steps return."""

import contextlib
import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Generic, Self, TypeVar

from gymnasium.spaces import Space
from gymnasium.vector import AutoresetMode

from .._util.arguments import accepts, flag
from .._util.names import short_list
from .._util.snapshots import CopiedWhole
from ..modifiers.core.registry import ModifierRegistry
from ..spaces.compare import AgentSpaces
from ..spaces.values import ResetOptions, copy_value, keep_value
from ..wrappers.base import steps_applied
from ..wrappers.layers import Env
from ..wrappers.learning import is_paused, missing_statistics, missing_statistics_in, stop_learning
from ..wrappers.wrap import Wrappable
from .attributes import call_method, get_attribute, has_attribute, route_of, set_attribute
from .events import Events
from .options import AUTORESET_MODES, Autoreset, autoreset_name, seconds_or_none
from .pickled_together import pickle_together
from .pool import EnvIds, EnvPool, Seed
from .proxies import EnvProxy
from .shard.commands import Render, Step
from .shard.shard import DefaultOptions
from .sync import SyncReport
from .tables.actions import Actions
from .wrapping.layer import VectorLayer
from .wrapping.steps import steps_by_layer

T = TypeVar("T")
StepT = TypeVar("StepT")


class VectorBase(CopiedWhole):
    """Some envs behind one object. Results by env are lists, in the order of `env_ids`."""

    def __init__(self, pool: EnvPool, layers: Sequence[VectorLayer] = ()) -> None:
        self._pool = pool
        self._layers = layers
        self._outermost: EnvPool | VectorLayer = layers[-1] if layers else pool
        self.num_envs = pool.num_envs
        """How many envs there are. Their `env_ids` count from 0."""
        self.api = pool.layout.api
        """The envs' API: "Parallel", "Gymnasium" or "AEC"."""
        self.possible_agents: list[Any] = list(pool.layout.agents)
        """The agents of each env."""
        self.metadata = pool.layout.metadata
        """The envs' `metadata`."""
        self.render_mode = pool.layout.render_mode
        """The envs' `render_mode`."""

    def _parts_pickled_apart(self) -> list[CopiedWhole]:
        return [self._pool, *self._layers]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        pickle_together(self._pool, self._layers)
        return super().__reduce_ex__(protocol)

    @property
    def modifiers(self) -> list[Any]:
        """What `wrap` has put on the vector env itself, innermost first."""
        return [step for layer in self._layers for step in layer.registry.modifiers]

    @cached_property
    def envs(self) -> tuple[EnvProxy, ...]:
        """A stand-in for each env, as in `venv.envs[0].world.damping = 0.9`.

        Assignments and method calls reach the env, at any depth. Arrays, lists, dicts and sets come
        as read-only copies; `get_attr` gives copies that you may edit.
        """
        return tuple(EnvProxy(self._pool, env_id) for env_id in self._pool.all_ids)

    def has_attr(self, name: str, env_ids: EnvIds = None) -> list[bool]:
        """Whether each env, or any of its wrappers, has an attribute."""
        return has_attribute(self._pool, self._pool.checked_ids(env_ids), route_of(name))

    def get_attr(self, name: str, env_ids: EnvIds = None) -> list[Any]:
        """An attribute of each env, from the outermost layer that has it. Names may have dots."""
        return get_attribute(self._pool, self._pool.checked_ids(env_ids), route_of(name))

    def set_attr(
        self, name: str, value: object, env_ids: EnvIds = None, *, create: bool = False
    ) -> None:
        """Give each env a copy of `value`, on the layer that has the attribute.

        If none has, it is an `AttributeError`; with `create`, the outermost layer gets it.
        """
        chosen = self._pool.checked_ids(env_ids)
        set_attribute(self._pool, chosen, route_of(name), value, flag("create", create))

    def call(self, name: str, /, *args: Any, env_ids: EnvIds = None, **kwargs: Any) -> list[Any]:
        """Call a method of each env.

        Workers get copies of the arguments. In this process, objects other than arrays and
        containers are passed as they are.
        """
        return call_method(
            self._pool, self._pool.checked_ids(env_ids), route_of(name), args, kwargs
        )

    def apply(self, function: Callable[[Any], T], env_ids: EnvIds = None) -> list[T]:
        """`function(env)` for each env, run where the env lives. A restart does not repeat it."""
        if not callable(function):
            raise TypeError(f"apply takes a function of an env, not {function!r}")
        with self._pool.guard:
            return self._pool.dispatcher.apply(
                self._pool.checked_ids(env_ids), partial(_copied, function)
            )

    def render(self, env_ids: EnvIds = None) -> list[Any]:
        """What each env's `render` gives."""
        with self._pool.guard:
            return self._pool.dispatcher.ask(self._pool.checked_ids(env_ids), Render)

    def sync_statistics(self, timeout: float | None = 60) -> SyncReport:
        """Merge what every env's normalisers have seen, and give the result to all.

        A worker that doesn't answer within `timeout` seconds is left out, with a logged
        warning, and is not restarted. Its samples join at a later sync. With `timeout=None`, the
        vector env's own `timeout` and `on_failure` apply instead. Freezing syncs too. While other
        envs are in flight, `recv` syncs without waiting for them.
        """
        with self._pool.guard:
            return self._pool.statistics.sync(seconds_or_none(timeout))

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """A `with` block in which the wrappers learn nothing, and `reset` moves no curriculum on.

        Meanwhile all envs use the statistics that a sync would give them. Blocks may be nested.
        A copy of the vector env is outside the block, and learns.
        """
        pool = self._pool
        registries = [layer.registry for layer in self._layers if not is_paused(layer.registry)]
        with contextlib.ExitStack() as undo:
            if pool.counts_resets:  # Or else this is within another such block.
                undo.callback(setattr, pool, "counts_resets", True)
                pool.counts_resets = False
                undo.callback(pool.statistics.resume)
                with pool.guard:
                    pool.statistics.pause()
            undo.callback(stop_learning, registries, "paused", False)
            stop_learning(registries, "paused", True)
            yield

    def borrowed_seeds(self) -> contextlib.AbstractContextManager[None]:
        """A `with` block after which the envs' episodes follow from the seeds that they had before.

        Use it round an evaluation that seeds the training envs.
        """
        return self._pool.borrowed_seeds()

    def missing_statistics(self) -> dict[Any, str]:
        """The wrappers that would shape observations by statistics which have no samples yet.

        Their names are by agent, or under None for one that has no samples at all.
        """
        on_itself = missing_statistics(layer.registry for layer in self._layers)
        found = [*self.apply(missing_statistics_in), on_itself]
        return {agent: name for missing in found for agent, name in missing.items()}

    @property
    def results_received(self) -> list[int]:
        """For each env, how many resets and steps it has returned, through any view of it."""
        return self._pool.results_received.tolist()

    def spaces_after_each_modifier(self) -> list[tuple[Any, Mapping[Any, AgentSpaces]]]:
        """Each of `modifiers`, with every agent's `observation` and `action` space after it."""
        return [pair for layer in self._layers for pair in layer.spaces_after_each_modifier()]

    @contextlib.contextmanager
    def checkpoint_parts(self) -> Iterator[tuple[EnvPool, list[ModifierRegistry]]]:
        """For `save_state` and its like: what holds the envs, and what holds `modifiers`.

        No other thread may use the vector env within this `with` block.
        """
        with self._pool.guard:
            yield self._pool, [layer.registry for layer in self._layers]

    def is_view_of(self, other: "VectorBase") -> bool:
        """Whether both run the very same envs, as after `with_autoreset` or `with_groups`."""
        return self._pool is other._pool  # noqa: SLF001

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._pool.dispatcher.closed

    def close(self) -> None:
        """Close the envs and end the workers, within seconds. A second call does nothing."""
        self._pool.dispatcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        agents = short_list(self.possible_agents)
        return f"{type(self).__name__}(num_envs={self.num_envs}, agents={agents})"


def _copied(function: Callable[[Env], T], env: Env) -> T:
    return copy_value(function(env))


def ask_about_steps(venv: VectorBase, question: Callable[[Sequence[object]], T]) -> list[T]:
    """`question` of our wrappers in each env, and last of those on the vector env itself."""
    return [*venv.apply(partial(_ask_about_steps, question)), question(venv.modifiers)]


def _ask_about_steps(question: Callable[[Sequence[object]], T], env: Env) -> T:
    return question(steps_applied(env))


class SteppedBase(VectorBase, Wrappable, Generic[StepT]):
    """A vector env whose `step` is `send` and then `recv`, and gives a `StepT`."""

    _autoreset_modes = AUTORESET_MODES

    def __init__(self, pool: EnvPool, layers: Sequence[VectorLayer], autoreset: Autoreset) -> None:
        super().__init__(pool, layers)
        pool.check_serves(autoreset)
        self.autoreset = autoreset
        """What happens when an episode ends: "SameStep", "NextStep" or "Disabled"."""

    @abstractmethod
    def _with_layer(self, steps: Sequence[Any], depth: int) -> Self:
        """The same envs, with one more `VectorLayer`."""

    @abstractmethod
    def _read_actions(self, actions: Any, env_ids: list[int]) -> Actions:
        """The caller's actions, checked, in new arrays with a row for each env."""

    @abstractmethod
    def _unpack(self, events: Events) -> StepT:
        """What `step` returns for these events of the outermost layer."""

    def _wrapped_in(self, steps: list[Any]) -> Self:
        by_layer = steps_by_layer(steps, self.api)
        *inside, on_it = ask_about_steps(self, len)
        depth = inside[0] + on_it
        wrapped = self
        for own in by_layer:
            wrapped = wrapped._with_layer(own, depth)
            depth += len(own)
        return wrapped

    def _handed_out(self, events: Events) -> StepT:
        for layer in self._layers:
            events = layer.follow(events)
        return self._unpack(events)

    def _reset(self, seed: Seed, options: ResetOptions, env_ids: EnvIds) -> StepT:
        if self._pool.before_reset is not None:
            self._pool.before_reset()
        with self._pool.guard:
            command = self._pool.reset_command(self._pool.checked_ids(env_ids), seed, options)
            for layer in self._layers:
                layer.reseed(command.seeds)
            return self._handed_out(self._pool.run(command))

    def _step_command(self, actions: Any, env_ids: EnvIds) -> Step:
        ids = self._pool.checked_ids(env_ids)
        index = self._pool.index(ids)
        self._pool.check_steppable(ids, index, self.autoreset)
        for layer in self._layers:
            layer.check_steppable(ids, index)
        actions = self._read_actions(actions, ids)
        for layer in reversed(self._layers):
            actions = layer.actions(ids, index, actions) if layer.reads_actions else actions
        command = self._pool.step_command(ids, actions, self.autoreset)
        for layer in self._layers if command.seeds else ():
            layer.reseed(command.seeds)
        return command

    def step(self, actions: Any, env_ids: EnvIds = None) -> StepT:
        """Step all envs, or `env_ids`, whose rows come back in that order."""
        with self._pool.guard:
            return self._handed_out(self._pool.run(self._step_command(actions, env_ids)))

    def send(self, actions: Any, env_ids: EnvIds = None) -> None:
        """Start a step of all envs, or of `env_ids`. They are in flight until `recv` returns them.

        Sending to an env that is in flight is an error.
        """
        with self._pool.guard:
            self._pool.send(self._step_command(actions, env_ids))

    def recv(self, batch_size: int | None = None, timeout: float | None = None) -> StepT:
        """The results of the first `batch_size` envs to finish, or of all in the order sent.

        One worker's envs finish together. Asking for more than were sent is an error. After
        `timeout` seconds it raises `WorkerTimeout`, and can be called again.
        """
        with self._pool.guard:
            return self._handed_out(self._pool.first_ready(batch_size, timeout))

    def set_reset_options(self, options: DefaultOptions, env_ids: EnvIds = None) -> None:
        """Set the options of every later reset that is given none, autoresets included.

        They are a dict, None, or a function `(env_id, episode) -> options`, which runs where the
        env lives. `episode` counts that env's resets from 0. Both survive a restart.
        """
        if callable(options):
            if not accepts(options, 2):
                raise TypeError(f"a function of options must take (env_id, episode): {options!r}")
        elif options is not None and not isinstance(options, Mapping):
            raise TypeError(f"options must be a dict, None or a function, not {options!r}")
        with self._pool.guard:
            own = options if callable(options) else keep_value(options)
            self._pool.set_reset_options(self._pool.checked_ids(env_ids), own)

    @property
    def state_space(self) -> Space | None:
        """The space of one env's state; None without `state=`.

        Unless the env declares it, it is unbounded, and before the first reset a spare env is built
        to find it.
        """
        with self._pool.guard:
            return self._outermost.state_space

    def cancel(self, env_ids: EnvIds = None) -> None:
        """Drop the results of steps that are in flight. Those envs then need a reset."""
        with self._pool.guard:
            self._pool.cancel(self._pool.checked_ids(env_ids))

    def abandon(self, env_ids: EnvIds = None) -> None:
        """Give up the episodes of all envs, or of `env_ids`. Those then need a reset."""
        with self._pool.guard:
            self._pool.abandon(self._pool.checked_ids(env_ids))

    def last(self, env_ids: EnvIds = None) -> StepT:
        """What each env last returned, in the form of a step's result, with new arrays."""
        return self._unpack(self._outermost.latest.of(self._pool.checked_ids(env_ids)))

    def with_autoreset(self, autoreset: Autoreset | AutoresetMode) -> Self:
        """The same envs, stepped in another autoreset mode. Closing either closes both."""
        view = copy.copy(self)
        view.autoreset = autoreset_name(autoreset, self._autoreset_modes)
        self._pool.check_serves(view.autoreset)
        return view
