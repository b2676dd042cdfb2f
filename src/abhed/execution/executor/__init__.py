"""The program inside the sandbox. It imports only the standard library and itself."""
