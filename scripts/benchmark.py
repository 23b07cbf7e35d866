"""Time lightning-gdyn beside its peers: `python scripts/benchmark.py [PATTERN ...]`.

Each side of a case runs in a process of its own. Their results are checked equal before a time is printed.
Peak memory leaves out the imports. Real graphs are read from $GDYN_DATA.
"""

import argparse
import fnmatch
import importlib
import pkgutil

import benchmarks
import torch
from benchmarks.harness import HEADER, Case, compare


def all_cases() -> list[Case]:
    modules = [importlib.import_module(f"benchmarks.{info.name}") for info in pkgutil.iter_modules(benchmarks.__path__)]
    return [case for module in modules for case in getattr(module, "CASES", [])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'rp-*'; by default every case")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest of this many runs counts, on both sides")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--list", action="store_true", help="name the cases and stop")
    args = parser.parse_args()
    cases = [case for case in all_cases() if any(fnmatch.fnmatch(case.name, pattern) for pattern in args.patterns)]
    if args.list or not cases:
        print("\n".join(case.name for case in cases or all_cases()))
        return
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {args.device}\n")
    print(HEADER)
    for case in cases:
        print(compare(case, args.device, args.repeats), flush=True)


if __name__ == "__main__":
    main()
