"""Settings for a whole process. They are for the node and the command; the library leaves its host alone."""

import numpy as np


def keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps smaller ones. Otherwise each solve faults in its arrays."""
    np.empty(30 << 20, np.uint8)
