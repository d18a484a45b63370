"""`make bench`. ONLY takes names with commas between: a pair, `help`, `scale`, or one such as `scale-gce`."""

import json
import os
import pkgutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median

from kubeup.cli.table import table
from tests.lab import tools
from tests.lab.sandbox import unavailable

RUNS = 3
SIZES = (5, 50, 500)
HELP_SECONDS = 0.2
# The most that ours may take, as a share of the baseline.
TARGETS = {
    "gce-ready": 0.5,
    "talos-up": 0.25,
    "ack-up": 0.5,
    "discover": 0.25,
    "gce-preview": 1.1,
    "talos-preview": 0.5,
    "report": 0.25,
}
RESULTS = tools.REPO / "build"


def save(file: str, name: str, figures: object) -> None:
    """Keeps the file's other entries, so that runs with ONLY add up."""
    path = RESULTS / file
    RESULTS.mkdir(exist_ok=True)
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(earlier | {name: figures}, indent=2) + "\n")


def pair(name: str, run: Callable[[], tuple[float, float]]) -> list[list[str]]:
    ours, baseline = map(median, zip(*(run() for _ in range(RUNS)), strict=True))
    save("bench.json", name, {"ours_s": round(ours, 3), "baseline_s": round(baseline, 3)})
    ratio, target = ours / baseline, TARGETS.get(name)
    verdict = f"{target} {'met' if ratio <= target else 'MISSED'}" if target else "-"
    return [
        ["NAME", "OURS (s)", "BASELINE (s)", "RATIO", "TARGET"],
        [name, f"{ours:.2f}", f"{baseline:.2f}", f"{ratio:.2f}", verdict],
    ]


def scale(name: str, run: Callable[[int], dict[str, float]]) -> list[list[str]]:
    """One run at each size."""
    by_size = {size: run(size) for size in SIZES}
    save("bench-scale.json", name, by_size)
    return [
        [name, *(f"{size} machines" for size in SIZES)],
        *([figure, *(f"{by_size[size][figure]:,.2f}" for size in SIZES)] for figure in by_size[SIZES[0]]),
    ]


def help_time() -> list[list[str]]:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run([Path(sys.prefix, "bin/kubeup"), "--help"], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    seconds = median(once() for _ in range(RUNS))
    save("bench-scale.json", "help", round(seconds, 3))
    verdict = f"{HELP_SECONDS} {'met' if seconds <= HELP_SECONDS else 'MISSED'}"
    return [["COMMAND", "SECONDS", "TARGET"], ["kubeup --help", f"{seconds:.3f}", verdict]]


def benchmarks() -> dict[str, Callable[[], list[list[str]]]]:
    """Each returns its table, headings first."""
    found: dict[str, Callable[[], list[list[str]]]] = {}
    for area in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not area.name.startswith(("_", "test_")):
            module = import_module(f"tests.bench.{area.name}")
            found |= {name: partial(pair, name, run) for name, run in getattr(module, "PAIRS", {}).items()}
            if hasattr(module, "scale"):
                found[f"scale-{area.name}"] = partial(scale, f"scale-{area.name}", module.scale)
    return found | {"help": help_time}


def chosen(known: list[str], only: str) -> list[str]:
    scales = [name for name in known if name.startswith("scale-")]
    words = only.replace(",", " ").split()
    if unknown := set(words) - {*known, "scale"}:
        sys.exit(f"No benchmark is named {', '.join(sorted(unknown))}; use scale, {', '.join(known)}.")
    named = [name for word in words for name in (scales if word == "scale" else [word])]
    return named or [name for name in known if name not in scales]


def main() -> None:
    known = benchmarks()
    names = chosen(list(known), os.environ.get("ONLY", ""))
    if names != ["help"] and (reason := unavailable()):
        sys.exit(reason)
    os.environ["PATH"] = f"{tools.install()}{os.pathsep}{os.environ['PATH']}"
    tables: dict[tuple[str, ...], list[list[str]]] = {}
    failed = []
    for name in names:
        print(f"Measuring {name}", file=sys.stderr, flush=True)
        try:
            headings, *rows = known[name]()
            tables.setdefault(tuple(headings), []).extend(rows)
        except Exception:  # the others take long, and their figures still count
            traceback.print_exc()
            failed.append(name)
    print("\n\n".join(table([headings, *rows]) for headings, rows in tables.items()))
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
