"""What a study or a run found: in the terminal, as CSV or JSON, and as one HTML file."""

from gepa_terminus.report._report import Report, load_report

__all__ = ["Report", "load_report"]
