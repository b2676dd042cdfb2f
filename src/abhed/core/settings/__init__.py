"""What can be configured, and how the layers of settings combine."""
