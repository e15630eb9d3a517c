// GPU-hours over time, by queue, user or namespace, and what they were spent on.

import { h } from "../dom.js";
import { capital, clock, date, DAY, number, percent, seconds, sum } from "../format.js";
import {
  choice,
  empty,
  figure,
  ignoredNote,
  legend,
  panel,
  periodChoice,
  problemPanel,
  spoken,
} from "../parts.js";
import { amend, historyLink, withQuery } from "../route.js";

const PARTS = {
  useful: "running, and not lost",
  starting: "admitted, but not yet running",
  lost: "in attempts that failed or were preempted",
  idle: "still held after the work had stopped",
};
const NAMES = Object.keys(PARTS);
const GROUPS = ["queue", "user", "namespace"].map((by) => [by, capital(by)]);
const MOST_LABELS = 6;

export const source = ({ params: { by, days } }) => withQuery("usage", { by, days });
export const title = () => "Usage";
export const pause = 30_000;

const total = (usage) => sum(NAMES, (part) => usage[part]);
const summed = (usages) =>
  Object.fromEntries(NAMES.map((part) => [part, sum(usages, (usage) => usage[part])]));

export function view({ value, ignored, problem }, { params }) {
  return h(
    "div.usage",
    { key: "usage" },
    h("h1.spoken", "Usage"),
    h(
      "div.filters",
      choice("Sum by", GROUPS, value?.by ?? "queue", (by) => amend({ by, only: null })),
      periodChoice(!ignored.includes("days") && params.days, (days) => amend({ days })),
    ),
    ignoredNote(ignored, params),
    problem ? problemPanel(problem) : report(value, params),
  );
}

function report({ by, step, points }, { only, days }) {
  const byName = Map.groupBy(
    points.flatMap((point) => point.usage),
    (usage) => usage.name,
  );
  if (!byName.size) return h("div.panel", empty("No GPUs were used in this time."));
  const groups = [...byName]
    .map(([name, usages]) => ({ name, ...summed(usages) }))
    .sort((a, b) => total(b) - total(a));
  const chosen = groups.find(({ name }) => name === only);
  const shown = (usages) => summed(usages.filter(({ name }) => !chosen || name === only));
  const all = shown(groups);
  const buckets = points.map(({ start, usage }) => ({ at: seconds(start), ...shown(usage) }));
  return [
    h(
      "div.figures",
      NAMES.map((part) => {
        const share = h("small", ` ${Math.round((100 * all[part]) / total(all) || 0)}%`);
        return figure(capital(part), null, [number(all[part]), share], `GPU-hours ${PARTS[part]}`);
      }),
    ),
    panel(
      "Over time",
      h(
        "div.controls",
        chosen && h("button.chip", { onclick: () => amend({ only: null }) }, `Only ${only} ×`),
        legend(...NAMES.map((part) => [part, part])),
      ),
      chart(buckets, step),
    ),
    panel(`By ${by}`, null, table(groups, by, chosen, days)),
  ];
}

const stack = (usage, side, peak) =>
  NAMES.map((part) => h(`i.${part}`, { style: { [side]: percent(usage[part] / peak) } }));

function chart(buckets, step) {
  const peak = Math.max(...buckets.map(total));
  const isWithinDay = step * buckets.length < 2 * DAY;
  const unit = isWithinDay ? 1 : DAY / step; // dates are a whole number of days apart
  const every = unit * Math.ceil(buckets.length / MOST_LABELS / unit);
  const column = (bucket, place) => {
    const parts = NAMES.map((part) => `${number(bucket[part])} ${part}`).join(", ");
    const label = `From ${date(bucket.at)}, ${clock(bucket.at)}: ${parts}`;
    const isLabelled = place % every === 0 && place + every / 2 < buckets.length;
    return h(
      "li",
      { key: bucket.at, title: label },
      spoken(label),
      stack(bucket, "height", peak),
      isLabelled && h("time", { "aria-hidden": "true" }, (isWithinDay ? clock : date)(bucket.at)),
    );
  };
  const length = step === DAY ? "a day" : step === DAY / 24 ? "an hour" : `${step / 3600} hours`;
  return [
    h("p.peak.quiet", `${number(peak)} GPU-hours in ${length}`),
    h("ol.columns", { "aria-label": "GPU-hours over time" }, buckets.map(column)),
  ];
}

function table(groups, by, chosen, days) {
  const line = (usage) => {
    const { name } = usage;
    const isChosen = usage === chosen;
    const onclick = () => amend({ only: !isChosen && name });
    return h(
      "tr",
      { key: name, class: isChosen && "chosen" },
      h(
        "th",
        { scope: "row" },
        name ? h("button", { "aria-pressed": String(isChosen), onclick }, name) : "unknown",
      ),
      h("td.share", h("div", { "aria-hidden": "true" }, stack(usage, "width", total(groups[0])))),
      h("td", h("b", number(total(usage)))),
      NAMES.map((part) => h(`td.col-${part}`, number(usage[part]))),
      h("td", name && h("a.quiet", { href: historyLink({ [by]: name, days }) }, "jobs")),
    );
  };
  const heading = (tag, ...words) => h(tag, { scope: "col" }, words);
  return h(
    "div.scroller",
    h(
      "table",
      { "aria-label": `GPU-hours by ${by}` },
      h(
        "thead",
        h(
          "tr",
          heading("th", capital(by)),
          heading("th.share", spoken("Share")),
          heading("th", "Total"),
          NAMES.map((part) => heading(`th.col-${part}`, capital(part))),
          heading("th", spoken("Jobs")),
        ),
      ),
      h("tbody", groups.map(line)),
    ),
  );
}
