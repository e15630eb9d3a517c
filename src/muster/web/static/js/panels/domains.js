// The map's nodes in boxes, one for each domain of the topology, such as racks in blocks.

import { h } from "../dom.js";
import { number } from "../format.js";

export const idle = ({ allocatable, requested }) => Math.max(allocatable.gpus - requested.gpus, 0);

/** `cluster` is the domain that has all the others. `draw` describes one node. */
export function byDomain(cluster, nodes, draw, allPods) {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const own = (domain) => domain.nodes.map((name) => byName.get(name));
  const all = (domain) => [...own(domain), ...domain.domains.flatMap(all)];

  function box(domain, tag = "section.domain") {
    const { level, name, domains } = domain;
    return h(
      tag,
      { key: `${level} ${name}`, class: !domains.length && "narrowest" },
      h("p", h("span.quiet", level), " ", h("b", name), " ", allPods && room(all(domain))),
      domains.length > 0 && boxes(domains),
      domain.nodes.length > 0 && h("ul.nodes", own(domain).map(draw)),
    );
  }

  function boxes(domains, ...more) {
    const most = Math.max(...domains.map((each) => each.nodes.length));
    const across = Math.max(Math.min(most, 4), Math.ceil(Math.sqrt(most)));
    return h("div.domains", { style: { "--across": across } }, domains.map((d) => box(d)), more);
  }

  const outside = { level: "in no domain", name: "", domains: [], nodes: cluster.nodes };
  return boxes(cluster.domains, outside.nodes.length > 0 && box(outside, "section.domain.outside"));
}

function room(nodes) {
  if (!nodes.some((node) => node.allocatable.gpus)) return null;
  const free = nodes.reduce((sum, node) => sum + (node.health === "Ready" ? idle(node) : 0), 0);
  return h("span.quiet.room", `${number(free)} free`);
}
