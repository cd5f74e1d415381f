"""Every benchmark of speed, one after another. Run `python benchmarks/run.py [NAME]...` on an idle machine."""

import os
import subprocess
import sys
from pathlib import Path

BESIDE_PEERS = ("peers", "frequency", "kernels", "streaming", "detection", "primitives", "twins")
WIDE = ("filters", "control", "design", "long_filters", "cancel", "arrays", "files", "studies")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
FORCED_KERNELS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # they would halve the speed of some peers

if __name__ == "__main__":
    names = sys.argv[1:] or (*BESIDE_PEERS, *WIDE)
    if unknown := set(names) - {*BESIDE_PEERS, *WIDE}:
        sys.exit(f"there is no benchmark {unknown.pop()}. Choose from {', '.join(BESIDE_PEERS + WIDE)}")
    environment = {name: value for name, value in os.environ.items() if name not in FORCED_KERNELS} | ONE_THREAD
    failed = []
    for name in names:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], env=environment).returncode:
            failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
