// A map of the nodes: a cell for each GPU, in the colour of the queue that holds it.

import { h } from "../dom.js";
import { amount, counted, number, span } from "../format.js";
import { distinguisher } from "../names.js";
import { empty, footnote, meter, panel, queueLink } from "../parts.js";
import { amend, jobLink, jobsLink } from "../route.js";
import { byDomain, idle } from "./domains.js";

// The more nodes there are, the less is said of each, since nobody scrolls a wall.
const LOOKS = [
  [8, "roomy"],
  [16, "plain"],
  [64, "dense"],
  [Infinity, "tiny"],
];
const MOST_CELLS = 16; // on a node; more GPUs than that are drawn as one bar
const HEALTH = { NotReady: "down", Cordoned: "cordoned" };

export function nodesPanel(overview, { tint, params, now }) {
  const { nodes, domains, allPods } = overview;
  if (!nodes) return panel("Nodes", null, empty("The nodes are hidden from you."));
  const unwell = Object.keys(HEALTH).map((health) => nodes.filter((n) => n.health === health));
  const [, look] = LOOKS.find(([most]) => nodes.length <= most);
  const map = { look, allPods, tint, named: distinguisher(nodes.map((node) => node.name)) };
  const chosen = nodes.find((node) => node.name === params.node);
  const draw = (node) => (look === "tiny" ? tile(node, chosen, nodes[0], map) : card(node, map));
  const counts = unwell.map((its) => its[0] && ` · ${number(its.length)} ${HEALTH[its[0].health]}`);
  return panel(
    "Nodes",
    h("span.quiet", counted(nodes.length, "node"), h("span.problem", counts)),
    !nodes.length && empty("The cluster has no nodes."),
    outOfService(unwell.flat(), now),
    h(
      "div.map.scroller",
      { key: "map", class: look, onkeydown: look === "tiny" ? move : null },
      domains ? byDomain(overview, draw) : h("ul.nodes", nodes.map(draw)),
    ),
    look === "tiny" && h("div.chosen-node", { "aria-live": "off" }, details(chosen, map)),
    !allPods && footnote("Not every pod can be seen from here, so what looks free may be taken."),
  );
}

function outOfService(nodes, now) {
  const line = ({ name, health, allocatable, downSince, problem }) =>
    h(
      "li",
      { key: name, "data-health": health },
      h("a.job-link", { href: jobsLink({ node: name }) }, name),
      h("b", ` ${HEALTH[health]}`, downSince && ` for ${span(now - downSince)}`),
      h("span.quiet", ` · ${counted(allocatable.gpus, "GPU")}`, problem && ` · ${problem}`),
    );
  const props = { key: "unwell", "aria-label": "Out of service" };
  return nodes.length > 0 && h("ul.unwell.scroller", props, nodes.map(line));
}

function card(node, map) {
  const { name, health } = node;
  const { look, named } = map;
  const tone = HEALTH[health] ? "problem" : look === "dense" ? "spoken" : "quiet";
  const link = h("a", { href: jobsLink({ node: name }), "aria-label": name }, named(name));
  const hasLoads = look !== "dense" || !node.allocatable.gpus;
  return h(
    "li.node",
    { key: name, "data-health": health, title: `${name}: ${standing(node, map)}` },
    h("p", link, h(`span.${tone}`, standing(node, map))),
    gpus(node, map),
    hasLoads && loads(node),
  );
}

/** The map is one stop for Tab, or the timeline would be a thousand Tabs away. */
function tile(node, chosen, first, map) {
  const { name, health } = node;
  const summary = `${name}: ${standing(node, map)}`;
  const choose = () => node !== chosen && amend({ node: name });
  const isTabStop = node === (chosen ?? first);
  const tints = node.tenants.map(({ queue }) => map.tint(queue));
  return h(
    "li",
    { key: name, version: JSON.stringify([node, summary, node === chosen, isTabStop, tints]) },
    h(
      "button.node",
      {
        "data-health": health,
        title: summary,
        "aria-label": summary,
        "aria-pressed": String(node === chosen),
        tabindex: isTabStop ? 0 : -1,
        onclick: choose,
        onfocus: choose,
      },
      node.allocatable.gpus ? gpus(node, map) : loads(node),
    ),
  );
}

function move(event) {
  const tiles = [...event.currentTarget.querySelectorAll("button")];
  const across = getComputedStyle(event.target.closest(".nodes")).gridTemplateColumns.split(" ").length;
  const here = tiles.indexOf(event.target);
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across };
  const step = { ...steps, Home: -here, End: tiles.length - 1 - here }[event.key];
  if (step === undefined) return;
  event.preventDefault();
  tiles[here + step]?.focus();
}

function details(node, map) {
  if (!node) return h("p.quiet", "Choose a node, by a tap or with the arrow keys, to see its jobs.");
  const user = ({ uid, name, job, queue, gpus }) =>
    h(
      "li",
      { key: uid ?? name },
      job ? h("a.job-link", { href: jobLink(job) }, name) : name,
      ` has ${counted(gpus, "GPU")}`,
      queue && [" in ", queueLink(queue, map.tint)],
    );
  return [
    h(
      "p",
      h("a.job-link", { href: jobsLink({ node: node.name }) }, node.name),
      h("span.quiet", ` · ${[standing(node, map), load(node, "cpu"), load(node, "memory")].join(" · ")}`),
    ),
    h("ul", node.tenants.map(user)),
  ];
}

function standing(node, { allPods }) {
  if (HEALTH[node.health]) return HEALTH[node.health];
  if (!node.allocatable.gpus) return "no GPUs";
  if (!allPods) return counted(node.allocatable.gpus, "GPU");
  return idle(node) ? `${idle(node)} free` : "full";
}

function gpus(node, { look, tint }) {
  const isJoined = look === "tiny" || node.allocatable.gpus > MOST_CELLS;
  const cells = (count) => Array.from({ length: isJoined ? 1 : count }, () => h("i"));
  const held = ({ uid, name, job, queue, gpus }) => {
    const drawn = { key: uid ?? name, "data-job": uid, style: { ...tint(queue), "--cells": gpus } };
    if (look === "tiny") return h("span.tinted", drawn, cells(gpus));
    const title = `${name}: ${counted(gpus, "GPU")} on ${node.name}${queue ? `, in ${queue}` : ""}`;
    const props = { ...drawn, title, "aria-label": title };
    if (!job) return h("span.tinted", { ...props, role: "img" }, cells(gpus));
    return h("a.tinted", { ...props, href: jobLink(job) }, cells(gpus));
  };
  const rest = HEALTH[node.health] ? "span.unusable" : "span.free";
  return h(
    "span.gpus",
    node.tenants.map(held),
    idle(node) > 0 && h(rest, { key: rest, style: { "--cells": idle(node) } }, cells(idle(node))),
  );
}

const load = ({ requested, allocatable }, resource) =>
  `${amount(resource, requested[resource])} of ${amount(resource, allocatable[resource])} ${resource}`;

function loads(node) {
  const line = (resource, short) => {
    const title = load(node, resource);
    const share = node.requested[resource] / node.allocatable[resource];
    return h("span", { role: "img", title, "aria-label": title }, short, meter(share));
  };
  return h("span.loads", line("cpu", "cpu"), line("memory", "mem"));
}
