"""The asv suite. asv imports every module of its folder, so the folder holds nothing else."""

import sys
from pathlib import Path

# At the end of the path, so that the fastgibbs that asv installed wins over the checkout's.
ROOT = str(Path(__file__).resolve().parents[2])
sys.path.append(ROOT)
