"""What each kind of server takes and sends."""
