"""The team server. `team` holds its parts, `api` its operations, and `app` and `rpc` serve them."""
