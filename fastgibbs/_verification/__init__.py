"""The verifier: is a sampler's method right, and does the compiled code follow the method?"""

from fastgibbs._verification.report import KernelCheck, Report
from fastgibbs._verification.verify import verify
