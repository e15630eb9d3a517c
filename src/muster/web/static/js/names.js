// Names in too little room, cut so that they can still be told apart.

import { h } from "./dom.js";

function shared(a, b = "") {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** Maps each name to its start, which another name has too, and its rest, from a word's start. */
export function split(names) {
  const sorted = [...new Set(names)].sort();
  return new Map(
    sorted.map((name, place) => {
      const alike = Math.max(shared(name, sorted[place - 1]), shared(name, sorted[place + 1]));
      const cut = name.slice(0, Math.min(alike, name.length - 1)).search(/[^-./]*$/);
      const at = Math.max(cut, alike - 8);
      return [name, [name.slice(0, at), name.slice(at)]];
    }),
  );
}

/** Gives a function that draws one of these names. Its start gives way before its rest does. */
export function distinguisher(names) {
  const parts = split(names);
  return (name) => {
    const [start, rest] = parts.get(name);
    return h("span.name", start && h("span.alike", start), h("span.apart", rest));
  };
}
