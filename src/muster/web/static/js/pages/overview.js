// The whole cluster on one screen.

import { h } from "../dom.js";
import { counted, isGpu, number, relative, sum } from "../format.js";
import { nodesPanel } from "../panels/nodes.js";
import { preemptionsPanel } from "../panels/preemptions.js";
import { queuesPanel } from "../panels/queues.js";
import { timelinePanel } from "../panels/timeline.js";
import { figure, meter } from "../parts.js";
import { jobsLink } from "../route.js";

export const source = () => "overview";
export const title = () => "Overview";

export function view(overview, scene) {
  return h(
    "div.overview",
    { key: "overview", onpointerover: spotlight, onpointerleave: spotlight },
    h("h1.spoken", "Overview"),
    h("div.figures", gpuFigure(overview), jobFigures(overview, scene.now), hoursFigure(overview)),
    queuesPanel(overview.queues, scene),
    nodesPanel(overview, scene),
    timelinePanel(overview.timeline, scene),
    preemptionsPanel("Preemptions", overview.preemptions, scene),
  );
}

/** By the nodes if all that runs on them can be seen, and otherwise by the queues. */
function gpuFigure({ capacity, allPods, queues }) {
  if (!capacity || !allPods) {
    const used = sum(
      queues.flatMap((q) => q.gauges),
      (g) => (isGpu(g.resource) ? g.used : 0),
    );
    return figure("GPUs in use", null, number(used), "in the queues that you can see");
  }
  const { used, free } = capacity;
  const all = used + free;
  const apart = ["down", "cordoned"]
    .filter((state) => capacity[state])
    .map((state) => `${number(capacity[state])} ${state}`)
    .join(", ");
  return figure(
    "GPUs in use",
    null,
    [number(used), h("small", ` of ${number(all)}`)],
    all ? meter(used / all) : !apart && "no node has any",
    apart && h("span.problem", `not counting ${apart}`),
  );
}

function jobFigures({ states, timeline }, now) {
  const count = (state) => states[state] ?? 0;
  const others = (...names) =>
    names
      .filter(count)
      .map((name) => `${number(count(name))} ${name.toLowerCase()}`)
      .join(", ");
  const tile = (state, ...detail) =>
    figure(state, jobsLink({ state }), number(count(state)), detail);
  const next = timeline.bars.find((bar) => bar.planned);
  const due = next && `next start ${next.start > now ? relative(next.start, now) : "is due"}`;
  return [
    tile("Running", others("Starting", "Stopping") || (count("Running") === 1 ? "job" : "jobs")),
    tile("Waiting", [due, others("Held")].filter(Boolean).join(", ") || "in line"),
    tile("Failed", `of ${counted(count("Failed") + count("Succeeded"), "finished job")}`),
  ];
}

function hoursFigure({ queues }) {
  return figure(
    "GPU-hours",
    "#/usage?days=1",
    number(sum(queues.flatMap((q) => q.gpuHours))),
    "in 24 hours, without deleted jobs",
  );
}

/** Pointing at a job lights it up wherever else it is drawn. */
function spotlight({ currentTarget, target }) {
  const uid = target.closest("[data-job]")?.dataset.job;
  for (const mark of currentTarget.querySelectorAll("[data-job]")) {
    mark.toggleAttribute("data-lit", mark.dataset.job === uid);
  }
}
