// Each queue's use of its quota, what it borrows, and its GPU-hours.

import { h } from "../dom.js";
import { amount, counted, isGpu, number, percent, sum } from "../format.js";
import { empty, legend, panel, prose, queueLink } from "../parts.js";

export function queuesPanel(queues, { tint }) {
  // One scale for all, so that queues can be compared by eye.
  const reach = new Map();
  for (const { resource, used, nominal } of queues.flatMap((queue) => queue.gauges)) {
    reach.set(resource, Math.max(reach.get(resource) ?? 0, used, nominal ?? 0));
  }
  const scales = { reach, peak: Math.max(...queues.map((queue) => Math.max(...queue.gpuHours))) };
  const cohorts = [...Map.groupBy(queues, (queue) => queue.cohort)];
  return panel(
    "Queues",
    legend(["solid", "in use"], ["hatched", "borrowed"], ["dashed", "lent"], ["hollow", "idle quota"]),
    !queues.length && empty("There are no queues to show."),
    h(
      "div.scroller",
      cohorts.map(([cohort, members]) => [
        (cohort || cohorts.length > 1) &&
          h("h3", { key: cohort }, cohort ? `Cohort ${cohort}` : "In no cohort"),
        h(
          "ul",
          { key: cohort },
          members.map((queue) => row(queue, scales, tint)),
        ),
      ]),
    ),
  );
}

function row(queue, { reach, peak }, tint) {
  const drawn = queue.gauges.filter((gauge, place) => place === 0 || isGpu(gauge.resource));
  const flavored = new Set(queue.gauges.map((gauge) => gauge.flavor)).size > 1;
  const name = ({ flavor, resource }) =>
    (flavored ? `${flavor} ` : "") + (isGpu(resource) ? "GPUs" : resource);
  return h(
    "li.queue.tinted",
    { key: queue.name, style: tint(queue.name) },
    h(
      "div.who",
      queueLink(queue.name, tint),
      h("span.quiet", `${number(queue.admitted)} admitted · ${number(queue.waiting)} waiting`),
    ),
    h(
      "div.use",
      drawn.map((gauge) => [
        h(
          "p.amounts",
          h("span", h("b", use(gauge)), ` ${name(gauge)}`, limits(gauge, queue)),
          gauge === drawn[0] &&
            h(
              "span.quiet.others",
              queue.gauges
                .slice(drawn.length)
                .map((other) => `${use(other)} ${name(other)}`)
                .join(" · "),
            ),
        ),
        bar(gauge, reach.get(gauge.resource), tint),
        loans("Borrows", "from", gauge.lenders, gauge.resource),
        loans("Lends", "to", gauge.borrowers, gauge.resource),
      ]),
      queue.reason
        ? h("p.problem", prose(queue.reason))
        : !drawn.length && h("p.quiet", "Nothing in use"),
    ),
    h(
      "div.spent",
      h("span", h("b", number(sum(queue.gpuHours))), h("span.quiet", " GPU-hours")),
      h(
        "span.hours",
        { "aria-hidden": "true" },
        queue.gpuHours.map((hours, place, all) =>
          h("i", {
            title: `${counted(hours, "GPU-hour")}, ${all.length - place} to ${all.length - place - 1} hours ago`,
            style: { height: percent(hours / peak) },
          }),
        ),
      ),
    ),
  );
}

function use({ resource, used, nominal }) {
  return amount(resource, used) + (nominal === null ? "" : ` / ${amount(resource, nominal)}`);
}

function limits({ resource, borrowed, capability }, queue) {
  return [
    borrowed > 0 && h("span.borrowing", ` ${amount(resource, borrowed)} borrowed`),
    capability !== null && h("span.quiet", ` at most ${amount(resource, capability)}`),
    !queue.whole && h("span.quiet", " of a quota that you cannot see"),
  ];
}

function loans(verb, direction, shares, resource) {
  const words = shares.map((each) => `${amount(resource, each.amount)} ${direction} ${each.name}`);
  return shares.length > 0 && h("p.quiet", { key: verb }, `${verb} ${words.join(", ")}`);
}

/** What is lent has the colour of its borrower. */
function bar({ used, nominal, borrowed, borrowers }, reach, tint) {
  const part = (look, size, key = look, colour = {}) =>
    size > 0 && h(`i.${look}`, { key, style: { ...colour, width: percent(size / reach) } });
  return h(
    "div.gauge",
    { "aria-hidden": "true" },
    part("solid", used - borrowed),
    borrowers.map(({ name, amount }) => part("dashed.lent.tinted", amount, `to ${name}`, tint(name))),
    part("hollow", nominal - used - sum(borrowers, (each) => each.amount)),
    part("hatched", borrowed),
  );
}
