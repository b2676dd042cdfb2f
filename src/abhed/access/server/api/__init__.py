"""The operations, by subject. Importing this package fills the table in `operations`."""

from abhed.access.server.api import (  # noqa: F401
    approvals,
    audit,
    changes,
    events,
    gateway,
    laptops,
    people,
    policy,
    sessions,
    sign_in,
    status,
    tenants,
)
