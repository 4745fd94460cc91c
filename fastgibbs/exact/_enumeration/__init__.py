"""Tables over all states of a few units, in float64. Nothing here calls a kernel."""
