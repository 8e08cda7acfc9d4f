"""Makes every run that the benchmark programs list, and gathers them into one JSON file and one plot."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from compiled import against_iree, command_times
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Report = dict[str, Any]


def label(report: Report) -> str:
    threads = f"{report['threads']} thread{'' if report['threads'] == 1 else 's'}"
    return ", ".join(part for part in (report["suite"], threads, report["cap"]) if part)


def overall(report: Report) -> dict[str, Any] | None:
    return next((each for each in report["summaries"] if each["against"] == "the fastest peer"), None)


def draw(axes: Axes, report: Report) -> None:
    """One bar for each case: its ratio where there is a peer, and otherwise our own rate."""
    summary = overall(report)
    if summary:
        bars = [(case["name"], case["ratio"]) for case in report["cases"] if case["ratio"]]
        colors = ["#2a7f62" if value >= 1 else "#c8553d" for _, value in bars]
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_ylabel("fastest peer's time / ours")
        title = f"geometric mean {summary['geometric_mean']:.2f}"
    else:
        bars = [
            (case["name"], case["work"] / contender["seconds"] / 1e9)
            for case in report["cases"]
            for contender in case["contenders"]
            if contender["role"] == "ours" and contender["correct"]
        ]
        colors = ["#777777"] * len(bars)
        axes.set_ylabel(report["unit"])
        title = "no peer"
    axes.bar(range(len(bars)), [value for _, value in bars], color=colors)
    size = min(7.0, 300 / max(len(bars), 1))
    axes.set_xticks(range(len(bars)), [name for name, _ in bars], rotation=90, size=size, parse_math=False)
    axes.set_title(f"{label(report)}: {title}", size=10, parse_math=False)


def plot(reports: list[Report], path: Path) -> None:
    columns = min(len(reports), 3)
    rows = -(-len(reports) // columns)
    figure = Figure(figsize=(6 * columns, 3.6 * rows), layout="constrained")
    figure.suptitle(reports[0]["cpu"], parse_math=False)
    for index, report in enumerate(reports):
        draw(figure.add_subplot(rows, columns, index + 1), report)
    figure.savefig(path, dpi=110)


def print_overview(reports: list[Report], added_bytes: int) -> None:
    print(f"\n== Ratio to the fastest peer on {reports[0]['cpu']}")
    for report in reports:
        if summary := overall(report):
            mean, worst, case = summary["geometric_mean"], summary["worst"], summary["worst_case"]
            print(f"{label(report):<38} geometric mean {mean:5.2f}; worst {worst:5.2f} at {case}")
        else:
            print(f"{label(report):<38} no peer")
    workspace = max(case["workspace_bytes_per_thread"] for report in reports for case in report["cases"])
    print(f"Largest workspace for a thread: {workspace} bytes")
    print(f"f32 matmul adds {added_bytes} bytes to a stripped static app")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to each run.")
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--only", default="", help="only runs whose arguments have this regular expression")
    options, passed_on = parser.parse_known_args()
    folder = options.build / "bench"

    wanted = re.compile(options.only).search
    runs = []
    for name in ("tilewright-bench", "tilewright-bench-compiled"):
        program = options.build / "bin" / name
        listed = subprocess.run([program, "--list"], check=True, capture_output=True, text=True).stdout
        runs += [(program, run) for run in listed.splitlines() if wanted(run)]
    reports: list[Report] = []
    failed = []
    for program, run in runs:
        with tempfile.TemporaryDirectory() as scratch:
            result = Path(scratch) / "run.json"
            if subprocess.run([program, *run.split(), *passed_on, "--json", result], check=False).returncode:
                failed.append(run)
            if result.exists() and (report := json.loads(result.read_text()))["cases"]:
                reports.append(report)

    if reports:
        added_bytes = (folder / "size_app_1").stat().st_size - (folder / "size_app_0").stat().st_size
        print_overview(reports, added_bytes)
        results = {"format": 1, "f32_matmul_added_bytes": added_bytes, "runs": reports}
        if wanted("--suite compiled "):
            results["command_seconds"] = command_times.measure(options.build)
            results["against_iree"] = against_iree.measure(options.build)
        (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        plot(reports, folder / "results.png")
        print(f"Wrote {folder / 'results.json'} and {folder / 'results.png'}")
    else:
        print("error: nothing was measured", file=sys.stderr)
    for run in failed:
        print(f"error: this run failed: {run}", file=sys.stderr)
    return 0 if reports and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
