"""What is stored: event logs and artifacts."""
