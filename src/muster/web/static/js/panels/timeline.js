// Running jobs up to their time limits, and waiting jobs where the controller expects them.

import { h } from "../dom.js";
import { clock, counted, date, DAY, HOUR, moment, number, percent } from "../format.js";
import { distinguisher } from "../names.js";
import { choice, empty, footnote, legend, panel, queueLink } from "../parts.js";
import { amend, jobLink } from "../route.js";
import { horizonFor, laidOut, ticks } from "../schedule.js";

const LABEL_WIDTH = 50; // pixels
const HORIZONS = new Map([
  ["1h", HOUR],
  ["6h", 6 * HOUR],
  ["1d", DAY],
  ["7d", 7 * DAY],
]);

export function timelinePanel({ bars, leftOut, unplanned }, { now, params, tint }) {
  const chosen = HORIZONS.has(params.ahead) ? params.ahead : "";
  const horizon = HORIZONS.get(chosen) ?? horizonFor(bars, now);
  const [from, to] = [now - horizon / 3, now + horizon];
  const scale = { now, from, to, share: (at) => (at - from) / (to - from) };
  const shown = bars.filter((bar) => bar.start < to);
  const named = distinguisher(shown.map((bar) => bar.name));
  const byQueue = [...Map.groupBy(shown, (bar) => bar.queue)].sort(([a], [b]) =>
    a.localeCompare(b),
  );
  const missing = [
    [bars.length - shown.length, "expected to start later"],
    [unplanned, "waiting with no expected start"],
    [leftOut, "more than fit here"],
  ].filter(([count]) => count);
  const controls = h(
    "div.controls",
    legend(
      ["mid", "has run"],
      ["soft", "may still run"],
      ["dashed", "planned"],
      ["hatched", "room reserved"],
    ),
    choice(
      "How far ahead",
      [["", "Auto"], ...[...HORIZONS.keys()].map((name) => [name, name])],
      chosen,
      (ahead) => amend({ ahead }),
    ),
  );
  return panel(
    "Timeline",
    controls,
    shown.length
      ? h(
          "div.chart",
          axis(scale),
          byQueue.map(([queue, its]) => band(queue, its, scale, tint, named)),
        )
      : empty("Nothing is running or planned."),
    missing.length > 0 &&
      footnote(
        "Not shown: ",
        missing.map(([count, why]) => `${counted(count, "job")} ${why}`).join("; "),
        ".",
      ),
  );
}

function axis({ now, from, to, share }) {
  return h(
    "div.axis",
    { "aria-hidden": "true" },
    ticks(from, to).map((at) => {
      const isClear =
        Math.abs(share(at) - share(now)) > Math.max(0.05, LABEL_WIDTH / innerWidth) && share(at) > 0.02 && share(at) < 0.98;
      const label = clock(at) === "00:00" ? date(at) : clock(at);
      return h("i", { key: at, style: { left: percent(share(at)) } }, isClear && h("span", label));
    }),
    h("i.now", { key: "now", style: { left: percent(share(now)) } }, h("span", "now")),
  );
}

function band(queue, bars, scale, tint, named) {
  const laid = laidOut(bars, scale.now);
  const lanes = Math.max(...laid.map((bar) => bar.lane)) + 1;
  return h(
    "div.band.tinted",
    { key: queue, style: tint(queue) },
    h("h3", queueLink(queue, tint)),
    h(
      "div.lanes",
      { style: { "--lanes": lanes } },
      laid.map((bar) => mark(bar, scale, named)),
    ),
  );
}

function mark(bar, { now, from, to, share }, named) {
  const [left, right] = [Math.max(bar.from, from), Math.min(bar.to, to)];
  const label = describe(bar, now);
  const looks = [
    bar.planned ? "planned" : "running",
    bar.reserved && "reserved",
    bar.end === null && "endless",
  ];
  const style = {
    "--lane": bar.lane,
    "--done": percent((now - left) / (right - left)),
    left: percent(share(left)),
    width: percent(share(right) - share(left)),
  };
  return h(
    "a.bar",
    {
      key: bar.uid,
      href: jobLink(bar),
      "data-job": bar.uid,
      class: looks.filter(Boolean).join(" "),
      style,
      title: label,
      "aria-label": label,
    },
    named(bar.name),
    bar.gpus > 0 && h("small", `×${number(bar.gpus)}`),
  );
}

function describe({ name, gpus, start, end, planned, reserved, startIsLowerBound }, now) {
  return [
    name,
    counted(gpus, "GPU"),
    `${planned ? "expected to start" : "admitted"} at ${moment(start, now)}`,
    startIsLowerBound && "or later",
    end === null ? "no time limit" : `until ${moment(end, now)}`,
    reserved && "room is reserved for it",
  ]
    .filter(Boolean)
    .join(", ");
}
