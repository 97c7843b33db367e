"""Measures Vedette beside its peers, and prints Markdown. It runs on Linux."""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from benchmarks.harness import report
from benchmarks.harness.bench import SIZES, Bench
from benchmarks.harness.results import Results
from benchmarks.harness.suites import GROUPS, ROOT, SUITES, run_apart

PAGE = ROOT / "docs/figures.md"


def parse(arguments: list[str] | None) -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).absolute()

    groups = " ".join(f"{name}: {', '.join(group)}." for name, group in GROUPS.items())
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=groups)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", default=["speed"], help="or a group; default: speed")
    add("--data", type=path, metavar="DIR", help="the public data sets")
    add("--size", action="append", choices=SIZES, help="may be repeated; default: all")
    add("--only", default="", metavar="TEXT", help="only work with this in its name; not saved")
    add("--cpu-time", action="store_true", help="compare CPU time, on a busy machine; not saved")
    add("--seed", type=int, default=9000, metavar="N", help="of the generated inputs")
    work = user_cache_path("vedette-benchmarks")
    add("--work", type=path, default=work, metavar="DIR", help="keeps inputs, models and results")
    add("--lleaves", type=path, metavar="PYTHON", help="one that has lleaves and llvmlite<0.45")
    add("--nfstream", type=path, metavar="PYTHON", help="one that has NFStream")
    add("--prepare", action="store_true", help="make the inputs and models, and time nothing")
    add("--saved", action="store_true", help="show the last results, and run nothing")
    add("--write-page", action="store_true", help=f"put the results in {PAGE.name}")
    options = parser.parse_args(arguments)
    options.suites = [suite for name in options.suites for suite in GROUPS.get(name, [name])]
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    if options.write_page and (options.only or options.cpu_time or options.prepare):
        parser.error("--write-page takes whole suites, timed by the clock")
    return options


def origin(suite: str, bench: Bench) -> str:
    from vedette.compiler import host

    words = [suite, *["--data DIR"] * bool(bench.data), *(f"--size {s}" for s in bench.size or ())]
    words += [f"--seed {bench.seed}", *["--cpu-time"] * bench.cpu_time]
    date = time.strftime("%Y-%m-%d")
    return f"From `python -m benchmarks {' '.join(words)}`, {date}, with {host().unit}."


def main(arguments: list[str] | None = None) -> str | None:
    options = vars(parse(arguments))
    suites, is_saved, writes_page = map(options.pop, ("suites", "saved", "write_page"))
    bench, machine, every, failed = Bench(**options), report.machine(), [], []
    (saved := bench.work / "results").mkdir(parents=True, exist_ok=True)
    print(f"# Benchmarks\n\n{machine}", flush=True)
    with TemporaryDirectory() as unsaved:
        folder = Path(unsaved) if bench.only or bench.cpu_time or bench.prepare else saved
        for suite in suites:
            start, path = time.monotonic(), folder / f"{suite}.json"
            blank = Results(suite, origin(suite, bench), machine)
            if not (path.exists() if is_saved else run_apart(bench, blank, folder)):
                failed.append(suite)
            elif not bench.prepare:
                every.append(Results.load(path))
                print(f"\n## {suite}\n\n{report.section(every[-1], in_full=True)}", flush=True)
            if not is_saved:
                print(f"{suite} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if every:
        print(f"\n## Against the targets\n\n{report.worst(every)}")
    if every and writes_page:
        report.write_page(PAGE, every)
    return f"No results from: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
