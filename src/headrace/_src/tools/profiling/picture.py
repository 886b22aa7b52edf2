"""A profile as HTML that needs no script and no other file."""

from __future__ import annotations

import html
import itertools

import numpy as np

from headrace._src.tools.profiling.probe_points import Kind, ProbePoint
from headrace._src.tools.profiling.session import Samples
from headrace._src.tools.profiling.summary import Row, Summary, source_of, stage_names
from headrace._src.tools.profiling.text import (
    COLUMNS,
    duration,
    figures,
    headline,
    printable,
)
from headrace._src.tools.profiling.timeline import spans_of, thread_name

_PALETTE = "#4477aa #ee7733 #228833 #aa3377 #33bbee #ccbb44 #009988 #cc3311 #7755cc".split()
_CODE, _PYTHON, _COMPILING = "#39424e", "#98a2b0", "#e3e6ea"
_TIMELINE_STEPS = 400
_STYLE = """
.headrace {font: 14px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
  padding: 12px 16px; max-width: 1000px; overflow-x: auto}
.headrace h3 {font-size: 15px; margin: 18px 0 4px; color: inherit}
.headrace p {margin: 4px 0; overflow-wrap: anywhere}
.headrace .note {color: #59626e; font-size: 12px}
.headrace .verdict {background: #fff1dc; border-left: 4px solid #d9730d; padding: 8px 12px}
.headrace table {border-collapse: collapse; width: 100%; table-layout: auto}
.headrace tr {background: #fff; color: inherit}
.headrace tr.slowest {background: #fff1dc; font-weight: 600}
.headrace th, .headrace td {padding: 3px 8px; text-align: right; white-space: nowrap;
  border-bottom: 1px solid #e3e6ea; font-variant-numeric: tabular-nums}
.headrace th {color: #59626e; font-weight: 500}
.headrace .text {text-align: left}
.headrace .name {white-space: pre-wrap; overflow-wrap: anywhere; width: 42%; min-width: 12em}
.headrace .bars {display: flex; height: 14px; min-width: 140px}
.headrace .key {display: inline-block; width: 10px; height: 10px; margin-right: 6px}
.headrace .waits {opacity: .3}
"""


def _text(value: str) -> str:
    return html.escape(printable(value))


def _key(colour: str) -> str:
    return f'<span class="key" style="background:{colour}"></span>'


def _bar(share: float, colour: str, title: str, kind: str = "") -> str:
    style = f"width:{share:.3%};background:{colour}"
    return f'<div class="{kind}" style="{style}" title="{_text(title)}"></div>'


def _table(title: str, rows: list[Row], colours: list[str], summary: Summary) -> str:
    if not rows:
        return ""
    longest = max(row.seconds for row in rows) or 1
    heads = "".join(f"<th>{name}</th>" for name in COLUMNS)
    parts = [f'<h3>By {title}</h3><table><tr><th class="text">{title}</th>']
    parts.append(f'<th class="text">where</th><th class="text">work, then waiting</th>{heads}</tr>')
    for row, colour in zip(rows, colours, strict=False):
        work = _bar((row.seconds - row.waiting) / longest, colour, "work")
        waiting = _bar(row.waiting / longest, colour, "waiting", "waits")
        name = (
            _key(colour) + _text(row.name)
            if title == "stage"
            else f"<code>{_text(row.name)}</code>"
        )
        parts += [
            '<tr class="slowest">' if row is summary.bottleneck else "<tr>",
            f'<td class="text name">{name}</td>',
            f'<td class="text" title="{_text(row.file)}">{_text(row.where)}</td>',
            f'<td><div class="bars">{work}{waiting}</div></td>',
            *(f"<td>{figure}</td>" for figure in figures(row)),
            "</tr>",
        ]
    return "".join([*parts, "</table>"])


def _timeline(samples: Samples, stage_colours: list[str]) -> str:
    """Each thread's bar shows where it was at evenly spaced moments."""
    names = stage_names(samples.places)
    colours = dict(zip(names, stage_colours, strict=True))

    def look_of(place: ProbePoint) -> tuple[str, str]:
        if place.stages:
            return colours[place.stages[-1]], names[place.stages[-1]]
        if place.site.line:
            return _CODE, source_of(place.site)
        plain = {Kind.IDLE: "transparent", Kind.PYTHON: _PYTHON, Kind.COMPILING: _COMPILING}
        return plain.get(place.kind, _CODE), place.kind.value

    moments = (np.arange(_TIMELINE_STEPS) + 0.5) * samples.events_end / _TIMELINE_STEPS
    parts = [f"<h3>Threads over {duration(samples.events_end / 1e9)}</h3><table>"]
    for lane in range(len(samples.totals)):
        spans = spans_of(samples, lane)
        places = [ProbePoint(Kind.IDLE), *(span.place for span in spans)]
        found = np.searchsorted([span.start for span in spans], moments, "right")
        runs = itertools.groupby(look_of(places[number]) for number in found)
        bars = "".join(_bar(len(list(run)) / _TIMELINE_STEPS, *look) for look, run in runs)
        parts.append(f'<tr><td class="text">{thread_name(lane)}</td>')
        parts.append(f'<td style="width:100%"><div class="bars">{bars}</div></td></tr>')
    legend = {_CODE: "compiled code", _PYTHON: "Python", _COMPILING: Kind.COMPILING.value}
    keys = " &ensp; ".join(_key(colour) + name for colour, name in legend.items())
    return "".join(
        [*parts, f'</table><p class="note">{keys} &ensp; Stages are coloured as above.</p>']
    )


def as_fragment(summary: Summary, samples: Samples) -> str:
    colours = list(itertools.islice(itertools.cycle(_PALETTE), len(summary.stages)))
    return "".join(
        [
            # A notebook would take the text between two dollar signs for a formula.
            f'<div class="headrace tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>',
            f'<p class="verdict">{_text(summary.verdict)}</p><p>{headline(summary)}</p>',
            _table("stage", summary.stages, colours, summary),
            _table("line", summary.slowest_lines, [_CODE] * len(summary.lines), summary),
            _timeline(samples, colours) if len(samples.events) else "",
            "</div>",
        ]
    )


def as_page(fragment: str) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Headrace profile</title></head><body>{fragment}</body></html>\n"
    )
