"""Gives each worker of a run its share of the cores. Otherwise each would start a thread for every core."""

import os
import sys

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_OWN_SETTINGS = {"mkl": "MKL_NUM_THREADS", "openblas": "OPENBLAS_NUM_THREADS", "blis": "BLIS_NUM_THREADS"}
_POOLS = ("RAYON_NUM_THREADS", "LOKY_MAX_CPU_COUNT")  # of the tokenizers' threads, and joblib's processes
_CORES = cpu_count()  # within the affinity mask and any container's quota, and before this module lowers it


def limit_threads(workers: int) -> None:
    """For libraries that are loaded already, and for those to come. What the user has set is left alone."""
    if workers < 2:
        return
    share = max(1, _CORES // workers)
    for name in _POOLS:
        os.environ.setdefault(name, str(share))
    if os.environ.get("OMP_NUM_THREADS"):
        return
    os.environ["OMP_NUM_THREADS"] = str(share)
    for library in ThreadpoolController().lib_controllers:
        if not os.environ.get(_OWN_SETTINGS.get(library.internal_api, "")):
            library.set_num_threads(share)
    if "torch" in sys.modules and not os.environ.get("MKL_NUM_THREADS"):
        sys.modules["torch"].set_num_threads(share)
