// The loop: ask for what the present page shows, and draw it.

import { get, Poll, verify } from "./api.js";
import { render } from "./dom.js";
import { frame } from "./frame.js";
import * as job from "./pages/job.js";
import * as jobs from "./pages/jobs.js";
import * as overview from "./pages/overview.js";
import { empty, tints } from "./parts.js";
import { route } from "./route.js";

const PAGES = { overview, jobs, job };
const app = document.getElementById("app");

let status = { queues: [] };
let answer = null; // the latest, which stays on show through an outage
let failure = null;

async function refresh(signal) {
  const here = route();
  try {
    await verify(signal);
    // In this order, the data is no older than the status that vouches for it.
    const latest = await get("status", signal);
    const data = await get(PAGES[here.page].source(here), signal);
    [status, failure] = [latest, null];
    if (status.contact.ready) answer = { path: here.path, data };
  } catch (error) {
    if (signal.aborted) return;
    failure = error;
  }
  draw();
}

function draw() {
  const here = route();
  const page = PAGES[here.page];
  const scene = {
    ...here,
    ...status,
    failure,
    now: Date.now() / 1000,
    tint: tints(status.queues),
    redraw: draw,
  };
  const answered = answer?.path === here.path;
  document.title = answered ? `${page.title(answer.data)} · muster` : "muster";
  render(
    app,
    frame(scene, answered ? page.view(answer.data, scene) : empty("Reading the cluster…")),
  );
}

const poll = new Poll(refresh, 1000);
let visited = route().path;

addEventListener("hashchange", () => {
  if (route().path !== visited) {
    visited = route().path;
    app.querySelector("main").focus();
    scrollTo(0, 0);
  }
  draw();
  poll.now();
});

addEventListener("keydown", (event) => {
  const search = app.querySelector("input[type=search]");
  if (event.key === "/" && search && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});

draw();
poll.now();
