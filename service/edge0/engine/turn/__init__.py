"""A turn on its caller's thread: from a request to events and a result."""
