"""`local:` models: llama.cpp in a child process. Only `engine` is imported by the parent."""
