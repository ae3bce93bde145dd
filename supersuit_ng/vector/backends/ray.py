"""Workers as Ray actors, on the cluster that the user has connected to."""

import atexit
import collections
import os
import signal
import sys
import threading
import time
from typing import Any

from ..._util.extras import import_extra
from ..shard.env_shard import ShardSpec
from .base import Backend, WorkerLost
from .host import Boot, Host

_CLOSE_GRACE = 3.0
_RETRY_PAUSE = 0.05


class RayHost(Host):
    """Ray blocks SIGINT in its workers, and the programs that an env runs would inherit that."""

    def __init__(self) -> None:
        super().__init__()
        # Only the main thread may set a handler, and without one Ctrl-C could end the actor.
        if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
            usual = signal.signal(signal.SIGINT, lambda *_: None)
            signal.siginterrupt(signal.SIGINT, False)
            os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGINT, usual))
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})


class RayBackend(Backend):
    """Each actor is a `RayHost`. Rows travel in its replies."""

    hang_advice = " An actor also waits while the cluster lacks the resources in actor_options."

    def __init__(self, actor_options: dict[str, Any] | None) -> None:
        self._ray = import_extra("ray", "ray", "backend='ray'")
        self._check_connection()
        # Ray must not restart an actor by itself: it would come back without its envs.
        self._options = {
            "scheduling_strategy": "SPREAD",
            **(actor_options or {}),
            "max_restarts": 0,
        }
        self._actor_class = self._ray.remote(RayHost)
        self._starts = collections.Counter[int]()
        self._payloads: dict[int, bytes] = {}
        self._actors: dict[int, Any] = {}
        self._replies: dict[int, Any] = {}
        atexit.register(self.close)  # Later than Ray's own shutdown, so that it runs before that.

    def _check_connection(self) -> None:
        # Without one, most of Ray's functions would start a new cluster.
        if not self._ray.is_initialized():
            raise RuntimeError("backend='ray' uses your Ray connection: call ray.init() first")

    def start(self, worker: int, spec: ShardSpec) -> Boot:
        self._check_connection()
        if worker in self._actors:
            self._ray.kill(self._actors.pop(worker))
        options = dict(self._options)
        if options.get("name") is not None:  # No two actors may have the same, even briefly.
            restarts = self._starts[worker]
            options["name"] += (f"-{worker}" if worker else "") + (
                f"-restart-{restarts}" if restarts else ""
            )
        self._starts[worker] += 1
        self._actors[worker] = self._actor_class.options(**options).remote()
        return Boot.sending(spec)

    def post(self, worker: int, payload: bytes) -> None:
        self._check_connection()
        self._payloads[worker] = payload
        self._replies[worker] = self._actors[worker].handle.remote(payload)

    def ready(self, workers: list[int], timeout: float) -> list[int]:
        self._check_connection()
        numbers = {self._replies[worker]: worker for worker in workers}
        done, rest = self._ray.wait(list(numbers), timeout=timeout)
        if done and rest:
            done += self._ray.wait(rest, num_returns=len(rest), timeout=0)[0]
        return [numbers[reply] for reply in done]

    def receive(self, worker: int) -> bytes | None:
        try:
            return self._ray.get(self._replies[worker])
        except self._ray.exceptions.ActorUnavailableError:
            # It may or may not have had the request; a host runs none twice.
            time.sleep(_RETRY_PAUSE)
            self.post(worker, self._payloads[worker])
            return None
        except self._ray.exceptions.RayError as error:
            raise WorkerLost(f"was lost ({error})") from None

    def close(self) -> None:
        atexit.unregister(self.close)
        actors = list(self._actors.values())
        self._actors = {}
        if not actors or not self._ray.is_initialized():
            return
        try:
            closing = [actor.close.remote() for actor in actors]
            self._ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_GRACE)
        finally:
            for actor in actors:
                self._ray.kill(actor)
