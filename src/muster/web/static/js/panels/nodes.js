// A map of the nodes: a cell for each GPU, in the colour of the queue that holds it.

import { h } from "../dom.js";
import { amount, counted, number, percent } from "../format.js";
import { empty, footnote, panel, spoken } from "../parts.js";
import { jobLink, jobsLink } from "../route.js";

// The more nodes there are, the less is said of each, since nobody scrolls a wall.
const LOOKS = [[8, "roomy"], [16, "plain"], [64, "dense"], [Infinity, "tiny"]];
const MOST_CELLS = 16; // on a node; more GPUs than that are drawn as one bar
const HEALTH = { Cordoned: "cordoned", NotReady: "not ready" };

export function nodesPanel({ nodes, allPods }, { tint }) {
  if (!nodes) return panel("Nodes", null, empty("The nodes are hidden from you."));
  const unwell = Object.entries(HEALTH)
    .map(([health, words]) => [nodes.filter((node) => node.health === health).length, words])
    .filter(([count]) => count)
    .map(([count, words]) => ` · ${number(count)} ${words}`);
  const [, look] = LOOKS.find(([most]) => nodes.length <= most);
  return panel("Nodes", h("span.quiet", null, counted(nodes.length, "node"), h("span.problem", null, unwell)),
    !nodes.length && empty("The cluster has no nodes."),
    h("ul.map.scroller", { class: look }, nodes.map((node) => card(node, look, allPods, tint))),
    !allPods && footnote("Not every pod can be seen from here, so what looks free may be taken."),
  );
}

function card(node, look, allPods, tint) {
  const { name, health, allocatable, requested, tenants } = node;
  const free = Math.max(allocatable.gpus - requested.gpus, 0);
  const tally = !allocatable.gpus ? "no GPUs" : !allPods ? counted(allocatable.gpus, "GPU") : free ? `${free} free` : "full";
  const standing = HEALTH[health] ?? tally;
  const isBrief = look === "dense" || look === "tiny";
  const cells = (count) => (look === "tiny" || allocatable.gpus > MOST_CELLS ? h("i") : Array.from({ length: count }, () => h("i")));
  return h("li.node", { key: name, "data-health": health, title: `${name}: ${standing}` },
    look === "tiny"
      ? spoken(`${name}: ${standing}`)
      : h("p", null,
          h("a", { href: jobsLink({ node: name }) }, h("bdi", null, name)),
          h("span", { class: HEALTH[health] ? "problem" : look === "dense" ? "spoken" : "quiet" }, standing),
        ),
    h("div.gpus", null,
      tenants.map(({ uid, name, queue, gpus }) => {
        const label = `${name}: ${counted(gpus, "GPU")} on ${node.name}${queue ? `, in ${queue}` : ""}`;
        const what = uid ? { href: jobLink(uid), "data-job": uid } : { role: "img" };
        const style = { ...tint(queue), "--cells": gpus };
        return h(`${uid ? "a" : "span"}.tinted`, { key: uid ?? name, title: label, "aria-label": label, style, ...what },
          cells(gpus),
        );
      }),
      free > 0 && h("span.free", { key: "free", style: { "--cells": free } }, cells(free)),
    ),
    !(isBrief && allocatable.gpus) && h("div.loads", null, load(node, "cpu", "cpu"), load(node, "memory", "mem")),
  );
}

function load({ requested, allocatable }, resource, short) {
  const label = `${amount(resource, requested[resource])} of ${amount(resource, allocatable[resource])} ${resource}`;
  return h("span", { role: "img", title: label, "aria-label": label },
    short,
    h("span.meter", null, h("i", { style: { width: percent(requested[resource] / allocatable[resource]) } })),
  );
}
