"""The messages of belief propagation, for each kind of model."""
