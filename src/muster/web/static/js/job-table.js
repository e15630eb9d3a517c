// The table of jobs and its filters, which the live list and the history share.

import { h } from "./dom.js";
import { capital, counted, number, relative, seconds, span } from "./format.js";
import { badge, menu, prose, queueLink } from "./parts.js";
import { amend, ANY_NAMESPACE, jobLink, pageOfLink } from "./route.js";

export const refine = (changes) => amend({ ...changes, page: null, after: null });

/** Enter opens the job of that name, the only one that matches, or the one in a pasted link. */
export function searchBox(placeholder, words, rows) {
  const open = ({ key, target: { value } }) => {
    if (key !== "Enter") return;
    const typed = value.trim();
    const namesOf = ({ job, handle }) => [job.name, handle, `${job.namespace}/${job.name}`];
    const only = rows.length === 1 && rows[0].job.name.includes(typed) && rows[0];
    const row = rows.find((row) => namesOf(row).includes(typed)) ?? only;
    const byName = /^[a-z0-9][-a-z0-9./]*$/.test(typed) && jobLink({ namespace: ANY_NAMESPACE, name: typed });
    const link = pageOfLink(typed) ?? (row ? jobLink(row.job) : !rows.length && byName);
    if (link) location.hash = link;
  };
  return h("input", {
    type: "search",
    "aria-label": "Search jobs",
    "aria-keyshortcuts": "/",
    placeholder,
    spellcheck: "false",
    autocapitalize: "none",
    maxlength: 1000,
    value: words ?? "",
    oninput: (event) => refine({ q: event.target.value }),
    onkeydown: open,
  });
}

export function queueMenu(queues, chosen = "") {
  const names = [...new Set([...queues, chosen])].filter(Boolean).sort();
  return menu(
    "Queue",
    [["", "All queues"], ...names.map((name) => [name, name])],
    chosen,
    (queue) => refine({ queue }),
  );
}

/** A button for each of these filters that is set, which takes it off. */
export function chips(params, wordings) {
  return Object.entries(wordings)
    .filter(([name]) => params[name])
    .map(([name, words]) =>
      h(
        "button.chip",
        {
          key: name,
          "aria-label": `Stop filtering by ${name} ${params[name]}`,
          onclick: () => refine({ [name]: null }),
        },
        `${words} ${params[name]} ×`,
      ),
    );
}

/** `link(filters)` leads to the same list with those filters. */
export function jobTable(rows, scene, { link, sortable }) {
  const { order = "age", reverse } = scene.params;
  const plain = (label) => h(`th.col-${label.toLowerCase()}`, { scope: "col" }, label);
  const sorting = (label, by, rises = true) => {
    if (!sortable) return plain(label);
    const direction = by === order && (rises === !reverse ? "ascending" : "descending");
    const onclick = () => refine({ order: by, reverse: by === order && !reverse && "true" });
    return h(
      `th.col-${by}`,
      { scope: "col", "aria-sort": direction },
      h("button", { onclick }, label),
    );
  };
  return h(
    "table",
    { "aria-label": "Jobs" },
    h(
      "thead",
      h(
        "tr",
        sorting("Name", "name"),
        plain("State"),
        sorting("Queue", "queue"),
        sorting("GPUs", "gpus", false),
        plain("Pods"),
        sorting("Age", "age"),
        plain("Why"),
      ),
    ),
    h(
      "tbody",
      rows.map((row) => line(row, scene, link)),
    ),
  );
}

function line(row, { now, tint }, link) {
  const { job, handle, chargedTo, gpus } = row;
  const ended = job.exitCode !== null;
  return h(
    "tr",
    { key: job.uid },
    h(
      "th.col-name",
      { scope: "row" },
      h("a", { href: jobLink(job) }, handle),
      h(
        "div.quiet",
        job.namespace,
        job.user && [" · ", h("a", { href: link({ user: job.user }) }, job.user)],
        job.array && ` · array ${job.array}`,
        row.deletedAt && " · deleted",
      ),
    ),
    h("td.col-state", badge(job.state)),
    h("td.col-queue", chargedTo && queueLink(chargedTo, tint, link)),
    h("td.col-gpus", number(gpus)),
    h("td.col-pods", `${ended ? job.pods.succeeded : job.pods.running}/${job.pods.wanted}`),
    h("td.col-age", span(now - seconds(job.createdAt))),
    h(
      "td.col-why",
      h(
        "p",
        { title: job.reason },
        h("b", outlook(job, now)),
        " ",
        row.preemptions > 0 && h("b.wary", `${counted(row.preemptions, "preemption")}. `),
        h("span", prose(capital(job.reason ?? ""))),
      ),
    ),
  );
}

function outlook({ state, expectedStart, startIsLowerBound, admittedAt, runTime }, now) {
  if (expectedStart) {
    const start = relative(Math.max(seconds(expectedStart), now + 1), now);
    return `Starts ${start}${startIsLowerBound ? " at the earliest" : ""}.`;
  }
  const left = seconds(admittedAt) + runTime - now;
  return state === "Running" && runTime !== null && left > 0 && `Up to ${span(left)} left.`;
}

/** A button that is really disabled would drop the focus. */
export const step = (label, changes) =>
  h(
    "button",
    { "aria-disabled": String(!changes), onclick: () => changes && amend(changes) },
    label,
  );
