// The small pieces that the pages share.

import { h } from "./dom.js";
import { percent } from "./format.js";
import { jobsLink } from "./route.js";

const HUES = [258, 168, 305, 62, 212, 352, 128, 92];

/** A queue has one colour on every page. What is in no known queue is grey. */
export function tints(queues) {
  const places = new Map(queues.map((name, place) => [name, place]));
  return (queue) => {
    const place = places.get(queue);
    if (place === undefined) return { "--hue": 258, "--vivid": 0.1 };
    return { "--hue": HUES[place % HUES.length] + 23 * Math.floor(place / HUES.length) };
  };
}

export function panel(title, aside, ...content) {
  const id = title.toLowerCase();
  return h(
    `section.panel.${id}`,
    { key: id, "aria-labelledby": `${id}-title` },
    h("header", h("h2", { id: `${id}-title` }, title), aside),
    content,
  );
}

/** Muster's sentences put commands between backticks. */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", part) : part));

export const empty = (...words) => h("p.empty", { key: "empty" }, words);
export const footnote = (...words) => h("p.footnote", { key: "footnote" }, words);
export const spoken = (...words) => h("span.spoken", { key: "spoken" }, words);
export const badge = (state) => h("span.badge", { "data-state": state }, state);

export const meter = (share) => h("span.meter", h("i", { style: { width: percent(share) } }));

export function queueLink(name, tint) {
  return h("a.queue-link.tinted", { href: jobsLink({ queue: name }), style: tint(name) }, name);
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

/** One of many `[value, label]`. */
export function menu(label, options, chosen, choose) {
  return h(
    "select",
    { key: label, "aria-label": label, value: chosen, onchange: (e) => choose(e.target.value) },
    options.map(([value, words]) => h("option", { key: value, value }, words)),
  );
}
