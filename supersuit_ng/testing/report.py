"""What `check_env` reports."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from .._util.html import element, table

PASSED = "passed"
FAILED = "FAILED"
NOT_CHECKED = "not checked"
_STYLES = {PASSED: "color:#1a8a3a", FAILED: "color:#d1242f;font-weight:bold", NOT_CHECKED: ""}


@dataclass(frozen=True)
class CheckResult:
    """One check. `status` is "passed", "FAILED" or "not checked", and `detail` says why.

    A failure has the innermost `layer` at which the check fails, and the `seed` of the reset,
    the number of `step` calls since and the `agent` with which it showed, where there are such.

    >>> ss.testing.check_env(lambda: gymnasium.make("CartPole-v1")).checks[0]
    CheckResult(name='spaces', status='passed', detail='', layer=None, agent=None, ...)
    """

    name: str
    status: str
    detail: str = ""
    layer: str | None = None
    agent: str | None = None
    step: int | None = None
    seed: int | None = None

    def explained(self) -> str:
        """The detail, after where it happened."""
        fields = {"in": self.layer, "agent": self.agent, "step": self.step, "seed": self.seed}
        where = ", ".join(f"{name} {value}" for name, value in fields.items() if value is not None)
        return f"{where}: {self.detail}" if where else self.detail


@dataclass(frozen=True, repr=False)
class Report:
    """The `checks` of one env. It is `ok` if none failed; printed or in a notebook, a table.

    A check that could not be made does not fail, and is never counted as passed.

    >>> report = ss.testing.check_env(lambda: gymnasium.make("Pendulum-v1"), max_steps=50)
    >>> report.ok, [check.name for check in report.checks if check.status == "not checked"]
    (True, ['episode ends', 'render'])
    """

    env: str
    """The name of the env."""
    api: str
    """Its API: "AEC", "Parallel" or "Gymnasium"."""
    checks: list[CheckResult]
    """The result of each check."""
    remarks: list[str] = dataclasses.field(default_factory=list)
    """Deviations from the API that supersuit_ng copes with, and its limits. They fail nothing."""

    @property
    def failures(self) -> list[CheckResult]:
        """The checks that failed."""
        return [check for check in self.checks if check.status == FAILED]

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, for JSON."""
        return {"ok": self.ok, **dataclasses.asdict(self)}

    def _counts(self) -> str:
        statuses = [check.status for check in self.checks]
        return ", ".join(f"{statuses.count(s)} {s.lower()}" for s in (PASSED, FAILED, NOT_CHECKED))

    def _repr_html_(self) -> str:
        rows = [
            (
                check.name,
                element("span", check.status, style=_STYLES[check.status]),
                check.explained(),
            )
            for check in self.checks
        ]
        return element(
            "div",
            element("p", element("b", f"{self.env} ({self.api})"), f": {self._counts()}"),
            table(("check", "result", ""), rows, "lll"),
            *(element("p", f"Remark: {remark}") for remark in self.remarks),
        )

    def __repr__(self) -> str:
        width = max(len(check.name) for check in self.checks)
        lines = [f"{self.env} ({self.api})"]
        for check in self.checks:
            detail = " ".join(check.explained().split())
            lines.append(f"  {check.name:{width}}  {check.status:11}  {detail}".rstrip())
        lines += [f"  remark: {remark}" for remark in self.remarks]
        return "\n".join([*lines, self._counts()])
