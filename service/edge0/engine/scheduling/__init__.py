"""Which calls run, and what each step computes."""
