// The loop: ask for the cluster's status and for what the present page shows, and draw them.

import { get, Poll } from "./api.js";
import { render } from "./dom.js";
import { frame } from "./frame.js";
import * as history from "./pages/history.js";
import * as job from "./pages/job.js";
import * as jobs from "./pages/jobs.js";
import * as overview from "./pages/overview.js";
import * as usage from "./pages/usage.js";
import { empty, tints } from "./parts.js";
import { route } from "./route.js";
import { restoreScroll } from "./scroll.js";

const PAGES = { overview, jobs, job, history, usage };
const PAUSE = 1000;
const SHORT_PAUSE = 100; // while `muster ui` is starting
const OVERDUE = 5; // seconds, after which an answer no longer counts as live
const app = document.getElementById("app");
const now = () => Date.now() / 1000;

// The latest answers, which stay on show through an outage.
let status = { queues: [], at: now() };
let answer = null;
const failures = { status: null, page: null };

const isReady = () => status.contact?.ready && !failures.status;

async function askStatus(signal) {
  const [wasReady, isFirst] = [isReady(), !status.contact];
  try {
    status = { ...(await get("status", signal)), at: now() };
    failures.status = null;
  } catch (error) {
    if (signal.aborted) return;
    failures.status = error;
  }
  if (isFirst || (isReady() && !wasReady)) pagePoll.now();
  draw();
}

async function askPage(signal) {
  const here = route();
  const page = PAGES[here.page];
  if (!(page.isEarly ? status.contact && !failures.status : isReady())) return;
  try {
    const data = await get(page.source(here), signal);
    if (data) answer = { path: here.path, data, at: now() };
    failures.page = null;
  } catch (error) {
    if (signal.aborted) return;
    failures.page = error;
  }
  draw();
  restoreScroll();
}

const pagePause = () => PAGES[route().page].pause ?? PAUSE;
const isStarting = () => status.contact?.ready === false && !failures.status;
const statusPoll = new Poll(askStatus, () => (isStarting() ? SHORT_PAUSE : PAUSE));
const pagePoll = new Poll(askPage, () => (isStarting() && !answer ? SHORT_PAUSE : pagePause()));

function isOverdue() {
  const due = answer?.path === route().path ? answer.at + pagePause() / 1000 : Infinity;
  return now() > Math.min(status.at, due) + OVERDUE;
}

function draw() {
  const here = route();
  const page = PAGES[here.page];
  const failure = failures.status ?? failures.page;
  const isFrozen = status.contact && (failure || status.contact.outage);
  const scene = {
    ...here,
    ...status,
    failure,
    overdue: isOverdue(),
    // Ages and time limits stand still with the data, or it would look alive.
    now: isFrozen ? status.contact.heardAt : now(),
    tint: tints(status.queues),
    redraw: draw,
  };
  render(app, frame(scene, content(page, scene)));
}

/** A page that cannot be drawn must not stop the frame, which says whether it is live. */
function content(page, scene) {
  if (answer?.path !== scene.path) {
    document.title = "muster";
    return empty("Reading the cluster…");
  }
  try {
    document.title = `${page.title(answer.data)} · muster`;
    return page.view(answer.data, scene);
  } catch (error) {
    reportError(error);
    return empty(`This page cannot be shown: ${error.message}`);
  }
}

let visited = route().path;

addEventListener("hashchange", () => {
  if (route().path !== visited) {
    visited = route().path;
    app.querySelector("main").focus();
    scrollTo(0, 0);
  }
  draw();
  pagePoll.now();
});

addEventListener("keydown", (event) => {
  const search = app.querySelector("input[type=search]");
  const isTyping = event.target.matches("input");
  if (event.key === "/" && search && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});

// No answer comes to draw the page if `muster ui` hangs, and none is asked for in a hidden tab.
setInterval(() => isOverdue() && draw(), PAUSE);

draw();
statusPoll.now();
