"""Prints the figures that `race.py` wrote as Markdown tables, and plots them."""

import argparse
import json
import statistics
from pathlib import Path

# A lead over TensorFlow costs the user nothing. One over the others costs them a rewrite, or for
# a Keras program, a change of backend. So the two are never put together.
TENSORFLOW, OTHERS = ("tf-graph", "tf-xla"), ("jax", "grain", "torch")


def lead(runs, peers):
    """How many times faster Headrace is than the fastest of `peers`."""
    times = [runs[name]["warm"] for name in peers if "warm" in runs.get(name, {})]
    return min(times) / runs["headrace"]["warm"] if times and "warm" in runs["headrace"] else None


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
    header = ["Workload", "Headrace", "TF graph", "TF XLA", "JAX", "By hand"]
    rows = [
        [f"`{workload}`", *(cell(runs, name, "warm", 1e-3) for name in names)]
        + [f"**{number(x)}**" if (x := lead(runs, peers)) else "" for peers in (TENSORFLOW, OTHERS)]
        for workload, runs in results.items()
    ]
    return table([*header, "Lead over TensorFlow", "Lead over the best rewrite"], rows)


def start_table(results):
    header = ["Workload", "Empty cache", "Warm cache", "TensorFlow", "Headrace MB", "TensorFlow MB"]
    rows = []
    for workload, runs in results.items():
        peer = min(TENSORFLOW, key=lambda name: runs.get(name, {}).get("first", float("inf")))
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


def leads_over(peers, results):
    return {name: x for name, runs in results.items() if (x := lead(runs, peers))}


def plot(results, path):
    import matplotlib.pyplot as plt

    order = leads_over(TENSORFLOW, results)
    names = sorted(order, key=order.get)
    plt.rcParams |= {"svg.fonttype": "none", "font.size": 9}
    size = 8.5, 0.22 * len(names) + 1
    figure, both = plt.subplots(1, 2, figsize=size, sharey=True, layout="constrained")
    titles = "TensorFlow, on the same program", "the best rewrite, where one was run"
    for axes, peers, title in zip(both, (TENSORFLOW, OTHERS), titles, strict=True):
        leads = leads_over(peers, results)
        ratios = [leads.get(name, 1) for name in names]
        colours = ["#2a7ab0" if ratio >= 1 else "#c4452d" for ratio in ratios]
        bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
        axes.bar_label(bars, [f" {number(leads[n])}× " if n in leads else "" for n in names])
        axes.set(xscale="log", xlim=(min(ratios) / 3, 8 * max(ratios)))
        axes.set_xlabel(f"Times faster than {title}")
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
    for title, peers in (("TensorFlow", TENSORFLOW), ("the best rewrite", OTHERS)):
        if leads := leads_over(peers, results).values():
            mean = statistics.geometric_mean(leads)
            print(f"Over {title}, on {len(leads)} workloads: geometric mean {mean:.3g}")
    if options.plot and leads_over(TENSORFLOW, results):
        plot(results, options.plot)


if __name__ == "__main__":
    main()
