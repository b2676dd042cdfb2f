"""The egress broker, which is the only part that talks outward, and its client."""
