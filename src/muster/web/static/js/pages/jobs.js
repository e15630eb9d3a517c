// The job list. The server searches and sorts, and sends one page.

import { h } from "../dom.js";
import { number, sum } from "../format.js";
import { chips, jobTable, queueMenu, refine, searchBox, step } from "../job-table.js";
import { choice, empty, ignoredNote, prose } from "../parts.js";
import { historyLink, jobsLink, withQuery } from "../route.js";

const ALWAYS_OFFERED = ["Waiting", "Running", "Succeeded", "Failed"];
const UNCOUNTED = Object.fromEntries(ALWAYS_OFFERED.map((state) => [state, 0]));

export const source = ({ params }) => withQuery("jobs", params);
export const title = () => "Jobs";
export const isEarly = true; // see web/first_page.py

export function view({ value: listing, ignored }, given) {
  const params = Object.entries(given.params).filter(([name]) => !ignored.includes(name));
  const scene = { ...given, params: Object.fromEntries(params) };
  return h(
    "div.jobs",
    { key: "jobs" },
    h("h1.spoken", "Jobs"),
    filters(listing, scene),
    ignoredNote(ignored, given.params),
    h(
      "div.panel",
      listing.rows.length
        ? jobTable(listing.rows, scene, { link: jobsLink, sortable: true })
        : empty(
            listing.total ? "No job matches." : prose("There are no jobs. `muster run` submits one."),
            " Deleted jobs are in ",
            h("a", { href: historyLink({ q: scene.params.q }) }, "the history"),
            ".",
          ),
    ),
    pager(listing),
  );
}

function filters({ states, rows }, { params, queues }) {
  const { q, state = "", queue, preempted } = params;
  const offered = Object.entries(states ?? UNCOUNTED).filter(
    ([name, n]) => n || name === state || ALWAYS_OFFERED.includes(name),
  );
  const option = (value, label, count) => [value, label, " ", h("small", states ? number(count) : "…")];
  return h(
    "div.filters",
    { role: "search" },
    searchBox("Search, or type a job's name and press Enter", q, rows),
    queueMenu(queues, queue),
    h(
      "label",
      h("input", {
        type: "checkbox",
        checked: Boolean(preempted),
        onchange: (event) => refine({ preempted: event.target.checked }),
      }),
      " Was preempted",
    ),
    chips(params, { node: "On", user: "By", array: "In array", namespace: "In" }),
    choice(
      "State",
      [
        option("", "All", sum(Object.values(states ?? {}))),
        ...offered.map(([name, count]) => option(name, name, count)),
      ],
      state,
      (state) => refine({ state }),
    ),
  );
}

function pager({ page, pages, first, rows, matches }) {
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
    pages > 1 && [
      step("Previous", page > 1 && { page: page - 1 }),
      step("Next", page < pages && { page: page + 1 }),
    ],
  );
}
