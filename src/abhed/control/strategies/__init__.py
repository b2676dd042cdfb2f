"""Ways to work through a task, all on the one loop."""
