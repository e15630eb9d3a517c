// The jobs that the history has, deleted ones included.

import { h } from "../dom.js";
import { chips, jobTable, queueMenu, refine, searchBox, step } from "../job-table.js";
import { choice, empty, ignoredNote, periodChoice, problemPanel } from "../parts.js";
import { historyLink, withQuery } from "../route.js";

const STATES = [["", "All"], ...["Succeeded", "Failed", "Cancelled"].map((name) => [name, name])];

export const source = ({ params }) => withQuery("history", params);
export const title = () => "History";
export const pause = 5000;

export function view({ value, ignored, problem }, scene) {
  const { q, queue, state, days, after } = scene.params;
  const rows = value?.rows ?? [];
  return h(
    "div.jobs",
    { key: "history" },
    h("h1.spoken", "History"),
    h(
      "div.filters",
      { role: "search" },
      searchBox("A name, or a pattern such as sweep-1*", q, rows),
      queueMenu(scene.queues, queue),
      chips(scene.params, { user: "By", namespace: "In" }),
      choice("State", STATES, (!ignored.includes("state") && state) || "", (state) => refine({ state })),
      periodChoice(!ignored.includes("days") && days, (days) => refine({ days })),
    ),
    ignoredNote(ignored, scene.params),
    problem
      ? problemPanel(problem)
      : h(
          "div.panel",
          rows.length
            ? jobTable(rows, scene, { link: historyLink })
            : empty("No job in the history matches."),
        ),
    (after || value?.next) &&
      h(
        "nav.pager",
        { "aria-label": "Pages of jobs" },
        step("Newest", after && { after: null }),
        step("Older", value?.next && { after: value.next }),
      ),
  );
}
