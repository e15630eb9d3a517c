// The small pieces that the pages share.

import { h } from "./dom.js";
import { capital, localized, moment, percent, relative } from "./format.js";
import { jobsLink } from "./route.js";

const HUES = [258, 168, 305, 62, 212, 352, 128, 92, 28, 280];
const PERIODS = [1, 7, 30, 90].map((days) => [String(days), `${days}d`]);
const places = new Map();

/**
 * A queue has one colour on every page. What is in no known queue is grey. A queue's name chooses
 * its colour, unless an older queue has that one, so no queue's changes when another is added.
 */
export function tints(queues) {
  const taken = new Set(places.values());
  for (const name of queues.filter((name) => !places.has(name))) {
    const hash = [...name].reduce((all, letter) => (all * 31 + letter.codePointAt(0)) % 9973, 0);
    const round = HUES.length * Math.floor(taken.size / HUES.length);
    const choices = HUES.map((_, step) => round + ((hash + step) % HUES.length));
    places.set(name, choices.find((place) => !taken.has(place)));
    taken.add(places.get(name));
  }
  return (queue) => {
    const place = places.get(queue);
    if (place === undefined) return { "--hue": 258, "--vivid": 0.1 };
    return { "--hue": HUES[place % HUES.length] + 13 * Math.floor(place / HUES.length) };
  };
}

export function panel(title, aside, ...content) {
  const id = title.toLowerCase().replaceAll(" ", "-");
  return h(
    `section.panel.${id}`,
    { key: id, "aria-labelledby": `${id}-title` },
    h("header", h("h2", { id: `${id}-title` }, title), aside),
    content,
  );
}

/** Muster's sentences put commands between backticks. */
export const prose = (text) =>
  localized(text).split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", part) : part));

export const empty = (...words) => h("p.empty", { key: "empty" }, words);
export const footnote = (...words) => h("p.footnote", { key: "footnote" }, words);
export const spoken = (...words) => h("span.spoken", { key: "spoken" }, words);
export const badge = (state) => h("span.badge", { "data-state": state }, state);

export const meter = (share) => h("span.meter", h("i", { style: { width: percent(share) } }));

export const ago = (at, now) =>
  h("time.quiet", { title: moment(at, now) }, relative(Math.min(at, now), now));

export const problemPanel = (problem) => h("div.panel", empty(prose(capital(problem))));

/** Of the parameters in the address that the server could not read. */
export const ignoredNote = (ignored, params) =>
  ignored.length > 0 &&
  h(
    "p.notices",
    { key: "ignored" },
    "Not a valid filter, and left out: ",
    ignored.map((name) => `${name}=${params[name] ?? ""}`).join(", "),
  );

export function queueLink(name, tint, link = jobsLink) {
  return h("a.queue-link.tinted", { href: link({ queue: name }), style: tint(name) }, name);
}

export function figure(label, href, value, ...detail) {
  return h(
    href ? "a.figure" : "div.figure",
    { key: label, href },
    h("span.label", label),
    " ",
    h("strong", value),
    " ",
    h("span.detail", detail),
  );
}

/** Pairs of a swatch's class and its meaning. */
export function legend(...pairs) {
  return h(
    "ul.legend",
    { "aria-hidden": "true" },
    pairs.map(([look, meaning]) => h("li", h(`i.${look}`), meaning)),
  );
}

/** One of several `[value, ...label]`. */
export function choice(label, options, chosen, choose) {
  return h(
    "div.choice",
    { role: "group", "aria-label": label },
    options.map(([value, ...words]) =>
      h(
        "button",
        { key: value, "aria-pressed": String(value === chosen), onclick: () => choose(value) },
        words,
      ),
    ),
  );
}

export const periodChoice = (days, choose) => choice("Period", PERIODS, days || "7", choose);

/** One of many `[value, label]`. */
export function menu(label, options, chosen, choose) {
  return h(
    "select",
    { key: label, "aria-label": label, value: chosen, onchange: (e) => choose(e.target.value) },
    options.map(([value, words]) => h("option", { key: value, value }, words)),
  );
}
