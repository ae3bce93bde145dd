"""Conformance checks for envs and the wrappers round them."""

from .conformance import assert_conforms, check_env
from .inspection_report import Inspection, LayerReport
from .report import CheckResult, Report

__all__ = ["CheckResult", "Inspection", "LayerReport", "Report", "assert_conforms", "check_env"]
