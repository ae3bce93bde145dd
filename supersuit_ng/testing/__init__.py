"""Conformance checks for envs and the wrappers round them."""

from .conformance import assert_conforms, check_env
from .report import CheckResult, Report

__all__ = ["CheckResult", "Report", "assert_conforms", "check_env"]
