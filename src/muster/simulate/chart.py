"""The replays side by side, as one SVG picture."""

from collections.abc import Callable, Sequence
from itertools import cycle
from xml.etree.ElementTree import Element, SubElement, tostring

from muster.simulate.report import SIZES, Point, Report, Waits

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
WIDTH, HEIGHT = 420, 200  # of one panel's plot
LEFT, TOP, GAP = 60, 90, 80
HOUR, DAY = 3600, 86400


def chart(reports: Sequence[Report]) -> str:
    size = f"0 0 {2 * (LEFT + WIDTH) + 40} {TOP + 2 * HEIGHT + GAP + 50}"
    style = {"font-family": "sans-serif", "font-size": "12", "fill": "#222"}
    svg = Element("svg", style, xmlns="http://www.w3.org/2000/svg", viewBox=size)
    _add(svg, "rect", width="100%", height="100%", fill="white")
    coloured, x = list(zip(reports, cycle(COLOURS))), LEFT
    for report, colour in coloured:
        _add(svg, "rect", x=x, y=20, width=12, height=12, fill=colour)
        _add(svg, "text", report.name, x=x + 18, y=31)
        x += 48 + 7 * len(report.name)
    _bars(_Panel(svg, 0, 0, "Mean wait, in hours"), coloured, lambda waits: waits.mean)
    _bars(_Panel(svg, 1, 0, "95th percentile of waits, in hours"), coloured, lambda w: w.p95)
    _lines(_Panel(svg, 0, 1, "GPUs in use, in percent"), coloured, lambda p: 100 * p.utilisation)
    _lines(_Panel(svg, 1, 1, "Jobs waiting"), coloured, lambda point: point.waiting)
    return tostring(svg, encoding="unicode")


def _add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    spelled = {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    child = SubElement(parent, tag, spelled)
    child.text = "".join(filter(str.isprintable, text))
    return child


def _ticks(highest: float) -> list[float]:
    steps = (factor * 10.0**power for power in range(-3, 15) for factor in (1, 2, 5))
    step = next(step for step in steps if 5 * step * 1.000001 >= (highest or 1))
    return [n * step for n in range(6) if n < 2 or (n - 1) * step * 1.000001 < highest]


class _Panel:
    def __init__(self, svg: Element, column: int, row: int, title: str) -> None:
        corner = f"{LEFT + column * (LEFT + WIDTH)} {TOP + row * (HEIGHT + GAP)}"
        self.plot = _add(svg, "g", transform=f"translate({corner})")
        self._top = 1.0
        _add(self.plot, "text", title, y=-16, font_size=14, font_weight="bold")

    def scale_to(self, highest: float) -> None:
        ticks = _ticks(highest)
        self._top = ticks[-1]
        for tick in ticks:
            y = self.y(tick)
            _add(self.plot, "line", x2=WIDTH, y1=y, y2=y, stroke="#ddd")
            _add(self.plot, "text", f"{tick:g}", x=-8, y=y + 4, text_anchor="end")

    def y(self, value: float) -> float:
        return HEIGHT * (1 - value / self._top)

    def label(self, x: float, text: str) -> None:
        _add(self.plot, "text", text, x=x, y=HEIGHT + 18, text_anchor="middle")


def _bars(
    panel: _Panel, reports: Sequence[tuple[Report, str]], figure: Callable[[Waits], float]
) -> None:
    every = (figure(waits) for report, _ in reports for waits in report.waits_by_gpus.values())
    panel.scale_to(max(every, default=0) / HOUR)
    slot = WIDTH / len(SIZES)
    for column, size in enumerate(SIZES):
        panel.label((column + 0.5) * slot, "1 GPU" if size == "1" else f"{size} GPUs")
        for index, (report, colour) in enumerate(reports):
            if waits := report.waits_by_gpus.get(size):
                x = (column + 0.15 + 0.7 * index / len(reports)) * slot
                y, width = panel.y(figure(waits) / HOUR), 0.64 * slot / len(reports)
                _add(panel.plot, "rect", x=x, y=y, width=width, height=HEIGHT - y, fill=colour)


def _lines(
    panel: _Panel, reports: Sequence[tuple[Report, str]], figure: Callable[[Point], float]
) -> None:
    every = [point for report, _ in reports for point in report.timeline]
    panel.scale_to(max(map(figure, every), default=0))
    last = max((point.at for point in every), default=HOUR)
    unit, length = ("day", DAY) if last > 3 * DAY else ("hour", HOUR)
    for tick in _ticks(last / length):
        if tick * length <= last:
            panel.label(WIDTH * tick * length / last, f"{unit} {tick:g}")
    for report, colour in reversed(reports):
        points = (f"{WIDTH * p.at / last:.1f},{panel.y(figure(p)):.1f}" for p in report.timeline)
        _add(panel.plot, "polyline", points=" ".join(points), fill="none", stroke=colour)
