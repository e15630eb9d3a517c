// Who took GPUs from whom.

import { h } from "../dom.js";
import { counted } from "../format.js";
import { ago, footnote, panel, queueLink } from "../parts.js";
import { jobLink, jobsLink } from "../route.js";

export function preemptionsPanel(title, { latest, leftOut }, { now, tint }) {
  if (!latest.length) return null;
  const line = ({ victim, attempt, queue, gpus, by, at }) =>
    h(
      "li",
      { key: `${victim.uid} ${attempt}` },
      h(
        "p",
        h("a.job-link", { href: jobLink(victim, { attempt }) }, victim.name),
        [" in ", queueLink(queue, tint), ` lost ${gpus ? counted(gpus, "GPU") : "its room"}`],
        by && [" to ", preemptor(by, victim.namespace, tint)],
      ),
      ago(at, now),
    );
  return panel(
    title,
    h("a.quiet", { href: jobsLink({ preempted: true }) }, "All preempted jobs"),
    h("ul.losses.scroller", latest.map(line)),
    leftOut > 0 && footnote(`Not shown: ${counted(leftOut, "earlier preemption")}.`),
  );
}

/** A job of another namespace is not named. */
export const preemptor = ({ job, uid, queue }, namespace, tint) => [
  job ? h("a.job-link", { href: jobLink({ namespace, name: job, uid }) }, job) : "a job",
  [" in ", queueLink(queue, tint)],
];
