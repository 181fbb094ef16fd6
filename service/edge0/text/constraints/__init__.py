"""Which tokens may come next. Only `matcher` loads llguidance, and only a turn that needs it."""
