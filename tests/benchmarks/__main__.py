"""`just bench [NAME [OPTIONS]]` runs one bench_NAME.py of this folder, or each in turn. `plot` draws the figures."""

import subprocess
import sys
from pathlib import Path

benchmarks = {path.stem.removeprefix("bench_"): path.stem for path in sorted(Path(__file__).parent.glob("bench_*.py"))}
modules = benchmarks | {"plot": "plot"}
if sys.argv[1:] and sys.argv[1] not in modules:
    sys.exit(f"Name one of: {', '.join(modules)}")
codes = []
for name in sys.argv[1:2] or benchmarks:
    print(f"\n== {name}", flush=True)
    codes.append(subprocess.call([sys.executable, "-m", f"tests.benchmarks.{modules[name]}", *sys.argv[2:]]))
sys.exit(any(codes))
