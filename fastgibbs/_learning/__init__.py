"""Models from data: by minibatches, as networks with errors, and as posteriors."""
