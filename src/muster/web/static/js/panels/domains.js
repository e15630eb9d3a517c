// The map's nodes in boxes, one for each domain of the topology, such as racks in blocks.

import { h } from "../dom.js";
import { number } from "../format.js";
import { jobLink } from "../route.js";

export const idle = ({ allocatable, requested }) => Math.max(allocatable.gpus - requested.gpus, 0);

/** `cluster` is the domain that has all the others. `draw` describes one node. */
export function byDomain({ domains: cluster, reserved, nodes, allPods }, draw) {
  const holders = Map.groupBy(reserved, ({ names }) => JSON.stringify(names));
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const own = (domain) => domain.nodes.map((name) => byName.get(name));
  const all = (domain) => [...own(domain), ...domain.domains.flatMap(all)];

  function box(domain, above, tag = "section.domain") {
    const { level, name, domains } = domain;
    const names = [...above, name];
    const [holder] = holders.get(JSON.stringify(names)) ?? [];
    const classes = [!domains.length && "narrowest", holder && "reserved"].filter(Boolean);
    return h(
      tag,
      { key: `${level} ${name}`, class: classes.join(" ") },
      h(
        "p",
        [h("span.quiet", level), " ", h("b", name), " "],
        holder && [h("a", { href: jobLink(holder.job) }, `reserved for ${holder.handle}`), " "],
        allPods && room(all(domain)),
      ),
      domains.length > 0 && boxes(domains, names),
      domain.nodes.length > 0 && h("ul.nodes", own(domain).map(draw)),
    );
  }

  function boxes(domains, above, last) {
    const most = Math.max(...domains.map((each) => each.nodes.length));
    const across = Math.max(Math.min(most, 4), Math.ceil(Math.sqrt(most)));
    const drawn = domains.map((each) => box(each, above));
    return h("div.domains", { style: { "--across": across } }, drawn, last);
  }

  const outside = { level: "in no domain", name: "", domains: [], nodes: cluster.nodes };
  const last = outside.nodes.length > 0 && box(outside, [], "section.domain.outside");
  return boxes(cluster.domains, [], last);
}

function room(nodes) {
  if (!nodes.some((node) => node.allocatable.gpus)) return null;
  const free = nodes.reduce((sum, node) => sum + (node.health === "Ready" ? idle(node) : 0), 0);
  return h("span.quiet.room", `${number(free)} free`);
}
