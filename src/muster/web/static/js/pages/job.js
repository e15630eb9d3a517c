// One job: why it is where it is, what has happened to it, its pods and their logs.

import { h } from "../dom.js";
import {
  amount,
  capital,
  counted,
  isGpu,
  moment,
  number,
  relative,
  seconds,
  span,
} from "../format.js";
import { logsPanel } from "../panels/logs.js";
import { badge, empty, footnote, panel, prose, queueLink, spoken } from "../parts.js";
import { amend, jobsLink } from "../route.js";

export const source = ({ uid }) => `jobs/${encodeURIComponent(uid)}`;
export const title = (detail) => detail?.row.handle ?? "No such job";

export function view(detail, scene) {
  if (!detail) {
    return empty(
      "This job has been deleted, or is hidden from you. ",
      h("a", { href: jobsLink() }, "See all jobs"),
    );
  }
  const { row, pods } = detail;
  const culprit = pods.find((pod) => row.job.state === "Failed" && pod.phase === "Failed");
  const chosen = pods.find((pod) => pod.name === scene.params.pod) ?? culprit ?? pods[0];
  return h(
    "div.job",
    { key: row.job.uid },
    h("header", h("h1", row.handle), badge(row.job.state)),
    facts(row, scene),
    whyPanel(detail),
    attemptsPanel(detail.attempts, scene.now),
    podsPanel(detail, chosen, scene.now),
    chosen && logsPanel(row.job.uid, pods, chosen, scene.params),
  );
}

function facts({ job, chargedTo, gpus }, { now, tint }) {
  const held = (job.finishedAt ? seconds(job.finishedAt) : now) - seconds(job.admittedAt);
  const others = Object.entries(job.requests).filter(([resource]) => !isGpu(resource));
  const pairs = [
    ["Namespace", job.namespace],
    ["Kind", job.kind],
    [
      "Queue",
      chargedTo && [job.queue !== chargedTo && `${job.queue} → `, queueLink(chargedTo, tint)],
    ],
    ["GPUs", number(gpus)],
    [
      "Also asks for",
      others.map(([resource, size]) => `${amount(resource, size)} ${resource}`).join(", "),
    ],
    ["Expected start", job.expectedStart && moment(Math.max(seconds(job.expectedStart), now), now)],
    [job.finishedAt ? "Ran for" : "Admitted for", job.admittedAt && span(held)],
    ["May run for", job.exitCode === null && job.runTime !== null && span(job.runTime)],
    ["Exit code", job.exitCode !== null && String(job.exitCode)],
  ];
  return h(
    "dl.facts.panel",
    pairs
      .filter(([, value]) => value)
      .map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

function whyPanel({ row: { job }, findings }) {
  const reason = job.reason ?? `it ${job.exitCode === null ? "is " : ""}${job.state.toLowerCase()}`;
  const topics = Map.groupBy(findings, (finding) => finding.topic);
  return panel(
    "Why",
    null,
    h("p.reason", prose(capital(reason))),
    h(
      "dl.findings",
      [...topics].map(([topic, its]) =>
        h(
          "div",
          { key: topic },
          h("dt", capital(topic)),
          its.map(({ text }) => h("dd", prose(text))),
        ),
      ),
    ),
  );
}

function attemptsPanel({ count, events }, now) {
  return panel(
    "Attempts",
    h("span.quiet", count ? counted(count, "attempt") : "none yet"),
    h(
      "ol.events",
      events.map(({ at, turn, text }) =>
        h(
          "li",
          { "data-turn": turn },
          h("p", h("b", turn), " ", h("span", text)),
          at !== null &&
            h("time.quiet", { title: moment(at, now) }, relative(Math.min(at, now), now)),
        ),
      ),
    ),
  );
}

function podsPanel({ pods, podsLeftOut }, chosen, now) {
  if (!pods.length) return panel("Pods", null, empty("There are no pods to show, and so no logs."));
  const line = (pod) =>
    h(
      "tr",
      { key: pod.uid, class: pod === chosen && "chosen" },
      h(
        "th",
        { scope: "row" },
        h(
          "button",
          {
            "aria-pressed": String(pod === chosen),
            onclick: () => amend({ pod: pod.name, container: null }),
          },
          spoken("Show the log of "),
          pod.name,
        ),
      ),
      h("td", pod.rank),
      h("td", badge(pod.phase)),
      h("td", pod.node && h("a", { href: jobsLink({ node: pod.node }) }, pod.node)),
      h("td", pod.restarts),
      h("td", span(now - seconds(pod.createdAt))),
      h("td.note", capital(pod.note)),
    );
  const headings = ["Name", "Rank", "Phase", "Node", "Restarts", "Age", "Note"];
  return panel(
    "Pods",
    null,
    h(
      "div.scroller",
      h(
        "table",
        { "aria-label": "Pods" },
        h(
          "thead",
          h(
            "tr",
            headings.map((heading) => h("th", { scope: "col" }, heading)),
          ),
        ),
        h("tbody", pods.map(line)),
      ),
    ),
    podsLeftOut > 0 && footnote(`Not shown: ${counted(podsLeftOut, "more pod")}.`),
  );
}
