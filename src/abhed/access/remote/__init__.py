"""`--server URL`: the terminal as a client of a session that runs on a team server."""
