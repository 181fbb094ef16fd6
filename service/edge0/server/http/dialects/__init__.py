"""Each route: its request's fields, their proto, and the shape of its reply."""
