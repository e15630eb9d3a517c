// One job: why it is where it is, what has happened to it, its pods and their logs.

import { h } from "../dom.js";
import { amount, capital, counted, isGpu, moment, number, seconds, span } from "../format.js";
import { attemptsPanel } from "../panels/attempts.js";
import { logsPanel, showLog } from "../panels/logs.js";
import { preemptionsPanel } from "../panels/preemptions.js";
import { badge, empty, footnote, panel, prose, queueLink, spoken } from "../parts.js";
import { historyLink, jobsLink, sharedLink, withQuery } from "../route.js";

export const source = ({ job }) => withQuery("job", job);
export const title = ({ value }) => value?.row.handle ?? "No such job";

export function view({ value: detail, problem }, scene) {
  if (!detail) {
    return empty(
      "There is no such job: it has been deleted, or is hidden from you. ",
      problem && [prose(capital(problem)), ". "],
      h("a", { href: jobsLink() }, "See all jobs"),
    );
  }
  const { row } = detail;
  return h(
    "div.job",
    { key: row.job.uid },
    h(
      "header",
      h("h1", row.handle),
      badge(row.job.state),
      row.deletedAt && badge("Deleted"),
      share(row.job, scene),
    ),
    facts(row, scene),
    whyPanel(detail),
    attemptsPanel(detail, scene),
    preemptionsPanel("Jobs that it preempted", detail.victims, scene),
    (detail.attempts.length > 0 || detail.pods.length > 0) && logsPanel(row.job, scene.params),
    podsPanel(detail, scene.now),
  );
}

/** The page's own address has the token in it, so that is not the one to send. */
function share(job, { linkPort, params: { attempt, pod, container, run } }) {
  const link = sharedLink(linkPort, job, { attempt, pod, container, run });
  const copy = ({ currentTarget }) => currentTarget.open && navigator.clipboard.writeText(link).catch(() => {});
  return h(
    "details.sharing",
    { ontoggle: copy },
    h("summary", "Copy link"),
    h(
      "div.panel",
      h("code", link),
      h(
        "p.quiet",
        prose(
          "It holds no secret. A colleague can click it while their own `muster ui` runs, " +
            "or give it to `muster ui`, and sees what they may see.",
        ),
      ),
    ),
  );
}

function facts({ job, chargedTo, gpus, deletedAt }, { now, tint }) {
  const held = (job.finishedAt ? seconds(job.finishedAt) : now) - seconds(job.admittedAt);
  const list = deletedAt ? historyLink : jobsLink;
  const { namespace, user, array } = job;
  const members = deletedAt ? { namespace, q: `${array}-*` } : { namespace, array };
  const start = job.expectedStart && moment(Math.max(seconds(job.expectedStart), now), now);
  const others = Object.entries(job.requests).filter(([resource]) => !isGpu(resource));
  const pairs = [
    ["Namespace", job.namespace],
    ["User", user && h("a.job-link", { href: list({ user }) }, user)],
    ["Array", array && [h("a.job-link", { href: list(members) }, array), `, index ${job.arrayIndex}`]],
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
    ["Expected start", start && `${start}${job.startIsLowerBound ? " at the earliest" : ""}`],
    [job.finishedAt ? "Ran for" : "Admitted for", job.admittedAt && span((job.finishedAt && job.timeUsed) || held)],
    ["May run for", job.exitCode === null && job.runTime !== null && span(job.runTime)],
    ["Exit code", job.exitCode !== null && String(job.exitCode)],
    ["Deleted", deletedAt && moment(seconds(deletedAt), now)],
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

function podsPanel({ pods, podsLeftOut }, now) {
  if (!pods.length) return null;
  const line = (pod) =>
    h(
      "tr",
      { key: pod.uid },
      h(
        "th",
        { scope: "row" },
        h("button", { onclick: () => showLog(pod.attempt, pod.name) }, spoken("Show the log of "), pod.name),
      ),
      h("td", pod.rank),
      h("td", badge(pod.phase)),
      h("td", pod.node && h("a", { href: jobsLink({ node: pod.node }) }, pod.node)),
      h("td", pod.restarts),
      h("td", pod.createdAt && span(now - seconds(pod.createdAt))),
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
