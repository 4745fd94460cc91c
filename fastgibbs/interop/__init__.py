"""fastgibbs behind other libraries' interfaces.

Each module needs the library that it is named after, so import it by its full name:

- `fastgibbs.interop.sklearn`: `BernoulliRBM`, in place of scikit-learn's.
- `fastgibbs.interop.dimod`: `GibbsSampler`, a `dimod.Sampler`.
"""

__all__: list[str] = []
