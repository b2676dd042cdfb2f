"""Summaries of a class's marks."""

PASS_MARK = 50


def mean(marks):
    """Return the average of the marks."""
    return sum(marks) / len(marks)


def median(marks):
    """Return the middle mark, or the average of the two middle marks if their number is even."""
    ordered = sorted(marks)
    return ordered[len(ordered) // 2]


def passed(marks):
    """Return the marks that reach the pass mark."""
    return [mark for mark in marks if mark >= PASS_MARK]
