"""DataQualityDashboard's checks."""

from detl.reports.quality.inspecting import gates, prepare_gate, record

__all__ = ["gates", "prepare_gate", "record"]
