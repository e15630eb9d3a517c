// The timeline's arithmetic: what it spans, where its ticks fall, and which lane a job gets.

import { DAY, HOUR, MINUTE } from "./format.js";

const HORIZONS = [15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 3 * DAY, 7 * DAY];
const STEPS = [
  5 * MINUTE,
  15 * MINUTE,
  30 * MINUTE,
  HOUR,
  2 * HOUR,
  3 * HOUR,
  6 * HOUR,
  12 * HOUR,
  DAY,
  2 * DAY,
];
const MOST_TICKS = 10;

/** The nearest horizon within which most jobs end, so that one long job does not squash the rest. */
export function horizonFor(bars, now) {
  const reaches = bars.map((bar) => Math.abs((bar.end ?? bar.start) - now)).sort((a, b) => a - b);
  const most = reaches[Math.floor(0.8 * (reaches.length - 1))] ?? HOUR;
  return HORIZONS.find((horizon) => horizon >= most) ?? HORIZONS.at(-1);
}

/** At round times of the local day. */
export function ticks(from, to) {
  const step = STEPS.find((step) => (to - from) / step <= MOST_TICKS) ?? STEPS.at(-1);
  const zone = new Date(from * 1000).getTimezoneOffset() * MINUTE;
  const first = Math.ceil((from - zone) / step) * step + zone;
  return Array.from(
    { length: Math.floor((to - first) / step) + 1 },
    (_, place) => first + place * step,
  );
}

/** Bars as they are drawn: a plan cannot start in the past, nor a running job have ended. */
export function laidOut(bars, now) {
  const ends = []; // of each lane
  return bars
    .map((bar) => {
      const from = bar.planned ? Math.max(bar.start, now) : bar.start;
      const to = bar.end === null ? Infinity : Math.max(bar.end + from - bar.start, now);
      return { ...bar, from, to };
    })
    .sort((a, b) => a.planned - b.planned || a.start - b.start || a.uid.localeCompare(b.uid))
    .map((bar) => {
      // A planned job follows the one that ends last before it, which is often what it waits for.
      const latest = Math.max(...ends.filter((end) => bar.planned && end <= bar.from + 2));
      const lane = ends.includes(latest) ? ends.indexOf(latest) : ends.length;
      ends[lane] = bar.to;
      return { ...bar, lane };
    });
}
