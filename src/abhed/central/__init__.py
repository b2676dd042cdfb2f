"""A laptop's side of a team server: signing in, taking its policy, and reporting to it."""
