// The job list. The server searches and sorts, and sends one page.

import { h } from "../dom.js";
import { capital, number, relative, seconds, span } from "../format.js";
import { badge, choice, empty, menu, prose, queueLink } from "../parts.js";
import { amend, jobLink, withQuery } from "../route.js";

const ALWAYS_OFFERED = ["Waiting", "Running", "Succeeded", "Failed"];
const refine = (changes) => amend({ ...changes, page: null });

export const source = ({ params }) => withQuery("jobs", params);
export const title = () => "Jobs";

export function view(listing, scene) {
  return h(
    "div.jobs",
    { key: "jobs" },
    h("h1.spoken", "Jobs"),
    filters(listing, scene),
    h(
      "div.panel",
      listing.rows.length
        ? table(listing.rows, scene)
        : empty(
            listing.total
              ? "No job matches."
              : prose("There are no jobs yet. `muster run` submits one."),
          ),
    ),
    pager(listing),
  );
}

function filters({ states }, { params, queues }) {
  const { q = "", state = "", queue = "", node } = params;
  const all = Object.values(states).reduce((a, b) => a + b);
  const offered = Object.entries(states).filter(
    ([name, n]) => n || name === state || ALWAYS_OFFERED.includes(name),
  );
  const option = (value, label, count) => [value, label, " ", h("small", number(count))];
  return h(
    "div.filters",
    { role: "search" },
    h("input", {
      type: "search",
      "aria-label": "Search jobs",
      "aria-keyshortcuts": "/",
      placeholder: "Search by name, namespace, queue, node or reason",
      spellcheck: "false",
      maxlength: 200,
      value: q,
      oninput: (event) => refine({ q: event.target.value }),
    }),
    menu(
      "Queue",
      [
        ["", "All queues"],
        ...[...new Set([...queues, queue])].filter(Boolean).map((name) => [name, name]),
      ],
      queue,
      (queue) => refine({ queue }),
    ),
    node &&
      h(
        "button",
        { "aria-label": `Stop filtering by node ${node}`, onclick: () => refine({ node: null }) },
        `On ${node} ×`,
      ),
    choice(
      "State",
      [option("", "All", all), ...offered.map(([name, count]) => option(name, name, count))],
      state,
      (state) => refine({ state }),
    ),
  );
}

function table(rows, scene) {
  const { order = "age", reverse } = scene.params;
  const plain = (label) => h(`th.col-${label.toLowerCase()}`, { scope: "col" }, label);
  const sorting = (label, by, rises = true) => {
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
      rows.map((row) => line(row, scene)),
    ),
  );
}

function line({ job, handle, chargedTo, gpus }, { now, tint }) {
  const ended = job.exitCode !== null;
  return h(
    "tr",
    { key: job.uid },
    h(
      "th.col-name",
      { scope: "row" },
      h("a", { href: jobLink(job.uid), title: handle }, handle),
      " ",
      h("span.quiet", job.namespace),
    ),
    h("td.col-state", badge(job.state)),
    h("td.col-queue", chargedTo && queueLink(chargedTo, tint)),
    h("td.col-gpus", number(gpus)),
    h("td.col-pods", `${ended ? job.pods.succeeded : job.pods.running}/${job.pods.wanted}`),
    h("td.col-age", span(now - seconds(job.createdAt))),
    h(
      "td.col-why",
      { title: job.reason },
      h("b", outlook(job, now)),
      " ",
      h("span", prose(capital(job.reason ?? ""))),
    ),
  );
}

function outlook({ state, expectedStart, admittedAt, runTime }, now) {
  if (expectedStart) return `Starts ${relative(Math.max(seconds(expectedStart), now + 1), now)}.`;
  const left = seconds(admittedAt) + runTime - now;
  return state === "Running" && runTime !== null && left > 0 && `Up to ${span(left)} left.`;
}

function pager({ page, pages, first, rows, matches }) {
  const step = (label, to) => {
    const possible = to >= 1 && to <= pages;
    // A button that is really disabled would drop the focus.
    return h(
      "button",
      { "aria-disabled": String(!possible), onclick: () => possible && amend({ page: to }) },
      label,
    );
  };
  // Spoken only to somebody who is searching or turning pages, as it changes with every new job.
  const isWanted = document.activeElement?.closest(".filters, .pager");
  return h(
    "nav.pager",
    { "aria-label": "Pages of jobs" },
    h(
      "span.quiet",
      { role: "status", "aria-live": isWanted ? "polite" : "off" },
      matches
        ? `${number(first)}–${number(first + rows.length - 1)} of ${number(matches)}`
        : "0 jobs",
    ),
    pages > 1 && [step("Previous", page - 1), step("Next", page + 1)],
  );
}
