// A job's attempts: how each ended, and the way to its logs.

import { h } from "../dom.js";
import { capital, counted, seconds, span } from "../format.js";
import { ago, footnote, panel, prose } from "../parts.js";
import { jobsLink } from "../route.js";
import { showLog } from "./logs.js";
import { preemptor } from "./preemptions.js";

const inWords = (cause) => cause.replace(/(?<=.)[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

export function attemptsPanel({ row: { job }, attempts }, scene) {
  const count = attempts.at(-1)?.number ?? 0;
  return panel(
    "Attempts",
    h("span.quiet", count ? counted(count, "attempt") : "none yet"),
    h(
      "ol.events.scroller",
      h("li", h("p", h("b", "Submitted")), ago(seconds(job.createdAt), scene.now)),
      attempts.map((attempt) => line(attempt, job, scene)),
    ),
    count > attempts.length && footnote(`Only the last ${attempts.length} are remembered.`),
  );
}

function line(attempt, job, { now, tint }) {
  const { number, admittedAt, startedAt, endedAt, cause, reason, gpus, firstFailure } = attempt;
  const outcome = cause ? inWords(cause) : startedAt ? "Running" : "Starting";
  const length = admittedAt && span((endedAt ? seconds(endedAt) : now) - seconds(admittedAt));
  const onclick = () => showLog(number);
  return h(
    "li",
    { key: number, "data-outcome": outcome },
    h(
      "div",
      h(
        "p",
        h("b", `${number}. ${outcome}`),
        attempt.preemptor && [" by ", preemptor(attempt.preemptor, job.namespace, tint)],
        h("span", " ", [length, gpus && `on ${counted(gpus, "GPU")}`].filter(Boolean).join(" ")),
        " ",
        h("button.link", { "aria-label": `Logs of attempt ${number}`, onclick }, "Logs"),
      ),
      reason && h("p.quiet", prose(capital(reason))),
      firstFailure && blame(firstFailure),
    ),
    admittedAt && ago(seconds(endedAt ?? admittedAt), now),
  );
}

const blame = ({ pod, container, node }) =>
  h(
    "p.quiet",
    `First to fail: ${container ? `container ${container} of ` : ""}pod ${pod}`,
    node && [", on ", h("a.job-link", { href: jobsLink({ node }) }, node)],
  );
