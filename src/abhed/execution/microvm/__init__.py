"""The microVM tier: the same executor, in a QEMU guest that has no network device."""
