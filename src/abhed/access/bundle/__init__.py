"""The offline bundle: one signed archive that installs without root or a network."""
