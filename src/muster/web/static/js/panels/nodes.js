// A map of the nodes: a cell for each GPU, in the colour of the queue that holds it.

import { h } from "../dom.js";
import { amount, counted, number } from "../format.js";
import { empty, footnote, meter, panel, spoken } from "../parts.js";
import { jobLink, jobsLink } from "../route.js";

// The more nodes there are, the less is said of each, since nobody scrolls a wall.
const LOOKS = [
  [8, "roomy"],
  [16, "plain"],
  [64, "dense"],
  [Infinity, "tiny"],
];
const MOST_CELLS = 16; // on a node; more GPUs than that are drawn as one bar
const HEALTH = { Cordoned: "cordoned", NotReady: "not ready" };

export function nodesPanel({ nodes, allPods }, { tint }) {
  if (!nodes) return panel("Nodes", null, empty("The nodes are hidden from you."));
  const unwell = Object.entries(HEALTH)
    .map(([health, words]) => [nodes.filter((node) => node.health === health).length, words])
    .filter(([count]) => count)
    .map(([count, words]) => ` · ${number(count)} ${words}`);
  const [, look] = LOOKS.find(([most]) => nodes.length <= most);
  return panel(
    "Nodes",
    h("span.quiet", counted(nodes.length, "node"), h("span.problem", unwell)),
    !nodes.length && empty("The cluster has no nodes."),
    h(
      "ul.map.scroller",
      { class: look },
      nodes.map((node) => card(node, look, allPods, tint)),
    ),
    !allPods && footnote("Not every pod can be seen from here, so what looks free may be taken."),
  );
}

function card(node, look, allPods, tint) {
  const { name, health } = node;
  const standing = HEALTH[health] ?? tally(node, allPods);
  const tone = HEALTH[health] ? "problem" : look === "dense" ? "spoken" : "quiet";
  const link = h("a", { href: jobsLink({ node: name }) }, h("bdi", name));
  const summary = `${name}: ${standing}`;
  const hasLoads = look === "roomy" || look === "plain" || !node.allocatable.gpus;
  return h(
    "li.node",
    { key: name, "data-health": health, title: summary },
    look === "tiny" ? spoken(summary) : h("p", link, h(`span.${tone}`, standing)),
    gpus(node, look, tint),
    hasLoads && h("div.loads", load(node, "cpu", "cpu"), load(node, "memory", "mem")),
  );
}

const free = ({ allocatable, requested }) => Math.max(allocatable.gpus - requested.gpus, 0);

function tally(node, allPods) {
  if (!node.allocatable.gpus) return "no GPUs";
  if (!allPods) return counted(node.allocatable.gpus, "GPU");
  return free(node) ? `${free(node)} free` : "full";
}

function gpus(node, look, tint) {
  const isJoined = look === "tiny" || node.allocatable.gpus > MOST_CELLS;
  const cells = (count) => Array.from({ length: isJoined ? 1 : count }, () => h("i"));
  const held = ({ uid, name, queue, gpus }) => {
    const title = `${name}: ${counted(gpus, "GPU")} on ${node.name}${queue ? `, in ${queue}` : ""}`;
    const style = { ...tint(queue), "--cells": gpus };
    const props = { key: uid ?? name, title, "aria-label": title, style };
    if (!uid) return h("span.tinted", { ...props, role: "img" }, cells(gpus));
    const tabindex = look === "tiny" && -1; // or the timeline would be a thousand Tabs away
    return h("a.tinted", { ...props, href: jobLink(uid), "data-job": uid, tabindex }, cells(gpus));
  };
  const idle = free(node);
  return h(
    "div.gpus",
    node.tenants.map(held),
    idle > 0 && h("span.free", { key: "free", style: { "--cells": idle } }, cells(idle)),
  );
}

function load({ requested, allocatable }, resource, short) {
  const [used, all] = [requested[resource], allocatable[resource]];
  const title = `${amount(resource, used)} of ${amount(resource, all)} ${resource}`;
  return h("span", { role: "img", title, "aria-label": title }, short, meter(used / all));
}
