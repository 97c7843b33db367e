"""Reports: one self-contained HTML page, with its plots as inline SVG.

evidence (runs `evaluate`) -+-> verdict (plain words) -+-> pages -> templates/
                            +-> charts -> plot --------+
"""

from vedette.report.pages import evaluation_report, training_report

__all__ = ["evaluation_report", "training_report"]
