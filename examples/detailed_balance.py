"""From a transition matrix to detailed balance, on an RBM small enough to print."""

import numpy as np

import fastgibbs as fg

np.set_printoptions(precision=3, suppress=True)

rbm = fg.RBM(weights=[[1.5], [-1.0]], visible_bias=[-0.5, 0.3], hidden_bias=[0.2])
p = fg.exact.probabilities(rbm)
print("The 8 states (v0, v1, h) are numbered v0 + 2 v1 + 4 h, and have the probabilities")
print(p)

# One step of a random scan picks a unit and redraws it given the others.
T = fg.exact.transition_matrix(rbm, fg.RandomScan()).toarray()
print("\nA random scan moves from state a (row) to state b (column) with probability T[a, b]:")
print(T)

chain = fg.exact.MarkovChain(T)
print(f"\nIts spectral gap is {chain.spectral_gap:.3f}. Started in state 0, it approaches p:")
for n_steps in (1, 4, 16, 64):
    distance = np.abs(chain.distribution_after(0, n_steps) - p).sum() / 2
    print(f"  total variation distance at step {n_steps:2}: {distance:.1e}")

# In equilibrium, p[a] T[a, b] is the share of all steps that go from a to b.
flows = p[:, None] * T
print("\nThe flows p[a] T[a, b] are symmetric. That is detailed balance:")
print(flows)
print(f"Largest difference between opposite flows: {np.abs(flows - flows.T).max():.1e}")
print(f"Summed over a, that gives p T = p, here to within {np.abs(p @ T - p).max():.1e}")

# A block sweep redraws h and then v. Played backwards it would redraw v first.
T = fg.exact.transition_matrix(rbm, fg.BlockGibbs())
flows = p[:, None] * T
print(f"\nA block sweep has opposite flows that differ by {np.abs(flows - flows.T).max():.3f},")
print(f"and still p T = p to within {np.abs(p @ T - p).max():.1e}: balance is not necessary.")

print("\nverify does all this, and then tests the compiled kernels against T.")
for sampler in (fg.RandomScan(), fg.BlockGibbs()):
    print(f"\n{fg.verify(rbm, sampler)}")
