"""Planning models, loading them and keeping them."""
