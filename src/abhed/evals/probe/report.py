"""A probe's report, for people."""

from abhed.core.text import one_line, printable
from abhed.evals.probe.run import Report
from abhed.inference.profile import summary


def lines(report: Report) -> list[str]:
    width = max(len(check.title) for check in report.checks)
    where = f"{report.server} at {report.address}" if report.address else "the local engine"
    said = [f"{report.model}, on {where}", ""]
    said += [
        f"  {check.title:<{width}}  {check.status:<7}  {one_line(check.detail, 200)}"
        for check in report.checks
    ]
    if fixes := [f"  {check.title}: {check.fix}" for check in report.checks if check.fix]:
        said += ["", "To mend:", *fixes]
    if report.version is None:
        said += ["", "No check gave a result, so nothing was stored. Try a longer --timeout."]
    else:
        said += ["", f"Stored as version {report.version}: {summary(report.profile)}."]
    return [*map(printable, said)]
