"""`direct`: for models that cannot drive a loop. The harness steers, and the model only writes."""

from abhed.control.strategies.direct.flow import direct

__all__ = ["direct"]
