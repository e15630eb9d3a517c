// Numbers and times, for people.

export const MINUTE = 60;
export const HOUR = 3600;
export const DAY = 86400;

const UNITS = [
  ["d", DAY],
  ["h", HOUR],
  ["m", MINUTE],
];
const SIZES = [
  ["Ti", 2 ** 40],
  ["Gi", 2 ** 30],
  ["Mi", 2 ** 20],
  ["Ki", 2 ** 10],
];
const FINE = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const CLOCK = new Intl.DateTimeFormat("en", {
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});
const DATE = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const ZONE = new Intl.DateTimeFormat("en", { hour: "numeric", timeZoneName: "short" });

export const sum = (items, of = (item) => item) => items.reduce((all, it) => all + of(it), 0);
export const percent = (share) => `${(100 * Math.min(Math.max(share || 0, 0), 1)).toFixed(2)}%`;
export const seconds = (stamp) => Date.parse(stamp) / 1000;
const GPUS = /^(.*\/gpu|([^/]*-)?gpus?|deviceclass\.resource\.kubernetes\.io\/gpu\..*)$/;
export const isGpu = (resource) => GPUS.test(resource);

/** Unless it begins with the name of a pod or the like, which must stay as it is. */
export const capital = (text) =>
  text.replace(/^[a-z](?=[a-z]*([ ,:]|$))/, (first) => first.toUpperCase());

export function number(value) {
  return FINE.format(value >= 100 ? Math.round(value) : value >= 1 ? value.toFixed(1) : value);
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function amount(resource, value) {
  const inBytes = /(memory|storage)$|^hugepages-/.test(resource);
  const [unit, size] = (inBytes && SIZES.find(([, size]) => value >= size)) || ["", 1];
  return number(value / size) + unit;
}

/** In its two largest units, down to minutes: "2h 10m". */
export function span(length) {
  const left = Math.max(Math.round(length), 0);
  const first = UNITS.findIndex(([, size]) => left >= size);
  if (first < 0) return `${left}s`;
  const [[unit, size], [small, step] = []] = UNITS.slice(first);
  const rest = Math.floor((left % size) / step);
  return `${Math.floor(left / size)}${unit}${rest ? ` ${rest}${small}` : ""}`;
}

export const relative = (at, now) => (at > now ? `in ${span(at - now)}` : `${span(now - at)} ago`);
export const clock = (at) => CLOCK.format(at * 1000);
export const date = (at) => DATE.format(at * 1000);
export const moment = (at, now) =>
  date(at) === date(now) ? clock(at) : `${date(at)}, ${clock(at)}`;
export const zone = (at) => ZONE.formatToParts(at * 1000).at(-1).value;

/** Muster's sentences give times in UTC, and the page gives every time in the browser's zone. */
export const localized = (text) =>
  text.replace(/(\d{4}-\d\d-\d\d) (\d\d:\d\d) UTC/g, (whole, day, time) => {
    const at = seconds(`${day}T${time}Z`);
    return Number.isNaN(at) ? whole : `${date(at)}, ${clock(at)}`;
  });
