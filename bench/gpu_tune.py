"""Checks `gantry tune` against its own full sweep: runs both, then measures their picks again in turn.

Flags that it does not know go to the search and the sweep. It exits with 1 if a mark is missed or time runs out.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Record = dict[str, Any]

SPACE = {"--max-batch-size": "4,8,16,32", "--queue-delay": "0s,500us", "--instances": "1,2,3", "--duration": "250ms"}
ROUNDS = 2
SECONDS_FOR_ROUNDS = 45


def tune(common: list[str], flags: list[str], stem: Path, deadline: float) -> tuple[Record, list[Record]]:
    """Returns the report, which is empty if the run was cut short, and the trials that succeeded."""
    report, journal = stem.with_suffix(".json"), stem.with_suffix(".jsonl")
    journal.write_text("")
    command = [*common, *flags, "--json", "--trials", str(journal), "--html", str(stem.with_suffix(".html"))]
    began = time.monotonic()
    with (
        report.open("w") as out,
        stem.with_suffix(".log").open("w") as log,
        subprocess.Popen(command, stdout=out, stderr=log) as process,
    ):
        try:
            process.wait(max(deadline - began, 0))
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
    trials = [json.loads(line) for line in journal.read_text().splitlines()]
    print(f"{stem.name}: {len(trials)} trials in {time.monotonic() - began:.0f} s")
    if process.returncode != 0:
        print(*stem.with_suffix(".log").read_text().splitlines()[-1:])
    return json.loads(report.read_text() or "{}"), [trial for trial in trials if "failure" not in trial]


def flags_of(point: Record) -> list[str]:
    return [
        *("--max-batch-size", str(point["max_batch_size"])),
        *("--queue-delay", f"{point['max_queue_delay_microseconds']}us"),
        *("--instances", str(point["instances"])),
        *("--concurrency", str(point["concurrency"])),
    ]


def show(name: str, point: Record) -> None:
    print(f"{name}: {' '.join(flags_of(point))}: {point['per_second']:.0f} a second, p99 {point['p99_ms']:.2f} ms")


def mark(passed: bool, text: str) -> bool:
    print("pass" if passed else "MISS", text)
    return passed


def compare(common: list[str], space: list[str], options: argparse.Namespace, deadline: float) -> bool:
    limit, results = options.p99_ms, options.results
    given = {word.split("=")[0] for word in space}
    space = [*space, *(f"{flag}={value}" for flag, value in SPACE.items() if flag not in given), f"--p99-limit={limit}ms"]
    search, _ = tune(common, space, results / "tune-search", deadline - SECONDS_FOR_ROUNDS)
    if "pick" not in search:
        return mark(False, "the search picked nothing")
    sweep, swept = tune(common, [*space, "--full"], results / "tune-sweep", deadline - SECONDS_FOR_ROUNDS)
    within = [trial for trial in swept if trial["p99_ms"] <= limit]
    if not within:
        return mark(False, "the sweep found nothing within the limit")
    luckiest, fastest = (max(trials, key=lambda trial: trial["per_second"]) for trials in (within, swept))
    points = {"pick": search["pick"], "best": sweep.get("pick", luckiest)}
    show(f"the search's pick, with a margin of {search['margin']:.0%}", points["pick"])
    show("the sweep's best", points["best"])
    show("the sweep's fastest single trial within the limit, with no margin", luckiest)
    show("the sweep's fastest single trial with no limit", fastest)

    again: dict[str, list[Record]] = {name: [] for name in points}
    for turn in range(ROUNDS):
        for name, point in points.items():
            flags = [*flags_of(point), "--p99-limit", "1h", "--duration", options.again]
            again[name] += tune(common, flags, results / f"tune-{name}-{turn + 1}", deadline)[1]
    if not all(again.values()):
        return mark(False, "the picks were not measured again")
    pick, best = (statistics.median(trial["per_second"] for trial in again[name]) for name in points)
    p99s = [trial["p99_ms"] for trial in again["pick"]]
    trials, count, unbound = len(search["trials"]), search["points"], fastest["per_second"] / luckiest["per_second"]
    return all(
        [
            mark("pick" in sweep, "the sweep ran to its end, and confirmed its best"),
            mark(unbound > 1.05, f"the limit binds: {unbound:.2f} times as fast without it"),
            mark(pick >= 0.95 * best, f"throughput: {pick:.0f} against {best:.0f} a second, {pick / best:.1%}"),
            mark(3 * trials <= count, f"trials: {trials} against {count}, {trials / count:.1%}"),
            mark(
                statistics.median(p99s) <= limit,
                f"p99 again: {statistics.median(p99s):.2f} ms against {limit:g}; "
                f"{sum(p99 > limit for p99 in p99s)} of {len(p99s)} trials over, the worst {max(p99s):.2f}",
            ),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("results", type=Path, help="the folder for every trial, report and page")
    parser.add_argument("--model", default="data/models/yolov8s.pt")
    parser.add_argument("--images", default="clips/720p.jpg")
    parser.add_argument("--engine", default="cuda")
    parser.add_argument("--p99-ms", type=float, default=8)
    parser.add_argument("--again", default="500ms", help="the length of a trial when the picks are measured again")
    parser.add_argument("--seconds", type=float, default=290, help="the most time for all of it")
    options, space = parser.parse_known_args()
    deadline = time.monotonic() + options.seconds
    options.results.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        add = ["gantry", "model", "add", options.model, "--name", "net", "--repository", folder]
        subprocess.run(add, check=True, stdout=subprocess.DEVNULL)
        common = ["gantry", "tune", "net_pipeline", "--repository", folder]
        common += ["--engine", options.engine, "--images", options.images]
        return 0 if compare(common, space, options, deadline) else 1


if __name__ == "__main__":
    sys.exit(main())
