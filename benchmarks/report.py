"""Prints the figures that `race.py` wrote as Markdown tables, and plots them."""

import argparse
import json
import statistics
from pathlib import Path

PEERS = ("tf-graph", "tf-xla", "jax", "grain", "torch")


def lead(runs):
    """How many times faster Headrace is than the fastest peer, and that peer."""
    times = [(runs[name]["warm"], name) for name in PEERS if "warm" in runs.get(name, {})]
    if not times or "warm" not in runs["headrace"]:
        return None
    return min(times)[0] / runs["headrace"]["warm"], min(times)[1]


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(runs, name, key, unit):
    if name not in runs:
        return ""
    return number(runs[name][key] / unit) if key in runs[name] else "fails"


def table(header, rows):
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def warm_table(results):
    names = ("headrace", "tf-graph", "tf-xla", "jax", "limit")
    header = [
        "Workload",
        "Headrace",
        "TF graph",
        "TF XLA",
        "JAX",
        "By hand",
        "Best peer / Headrace",
    ]
    rows = [
        [f"`{workload}`", *(cell(runs, name, "warm", 1e-3) for name in names)]
        + [f"**{number(lead(runs)[0])}**" if lead(runs) else ""]
        for workload, runs in results.items()
    ]
    return table(header, rows)


def start_table(results):
    header = ["Workload", "Empty cache", "Warm cache", "TensorFlow", "Headrace MB", "TensorFlow MB"]
    rows = []
    for workload, runs in results.items():
        peer = "tf-xla" if "first" in runs.get("tf-xla", {}) else "tf-graph"
        times = [("headrace", "first"), ("headrace", "cached"), (peer, "first")]
        rows.append(
            [f"`{workload}`", *(cell(runs, name, key, 1e-3) for name, key in times)]
            + [cell(runs, name, "peak", 2**20) for name in ("headrace", peer)]
        )
    return table(header, rows)


def loader_table(runs):
    rows = [
        [name, cell(runs, name, "warm", 1e-3), cell(runs, name, "peak", 2**20)] for name in runs
    ]
    return table(["Loader", "ms", "Peak MB"], rows)


def plot(leads, path):
    import matplotlib.pyplot as plt

    names = sorted(leads, key=leads.get)
    plt.rcParams |= {"svg.fonttype": "none", "font.size": 9}
    figure, axes = plt.subplots(figsize=(7.5, 0.25 * len(names) + 1), layout="constrained")
    bars = axes.barh(
        names,
        [leads[name][0] - 1 for name in names],
        left=1,
        color=["#2a7ab0" if leads[name][0] >= 1 else "#c4452d" for name in names],
    )
    axes.bar_label(bars, [f" {number(leads[n][0])}× {leads[n][1]}" for n in names])
    ratios = [ratio for ratio, _ in leads.values()]
    axes.set(xscale="log", xlim=(min(0.8, min(ratios) / 8), 12 * max(ratios)))
    axes.set_xlabel("Times faster than the fastest peer (warm)")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("--plot", type=Path, help="an image file to write")
    options = parser.parse_args()
    figures = json.loads(options.figures.read_text())
    results = figures["results"]
    print(", ".join(f"{name} {value}" for name, value in figures["setting"].items()), end="\n\n")
    print(warm_table(results), start_table(results), sep="\n")
    if "python_loader" in results:
        print(loader_table(results["python_loader"]))
    leads = {workload: lead(runs) for workload, runs in results.items() if lead(runs)}
    if leads:
        print(f"Geometric mean: {statistics.geometric_mean(x for x, _ in leads.values()):.3g}")
    if leads and options.plot:
        plot(leads, options.plot)


if __name__ == "__main__":
    main()
