// The end of one container's log, of any attempt. It asks by itself, so that a slow node holds up
// nothing else. The server chooses whatever the address leaves open: the cause, if the job failed.

import { get, Poll } from "../api.js";
import { h, render } from "../dom.js";
import { capital, counted } from "../format.js";
import { menu, panel, prose } from "../parts.js";
import { amend, withQuery } from "../route.js";

const PAUSE = 2000;
const PAUSE_ONCE_ENDED = 10_000;

export function logsPanel({ namespace, uid, exitCode }, { attempt, pod, container, run }) {
  const source = withQuery("log", { namespace, uid, attempt, pod, container, run });
  return panel("Logs", null, h("log-tail", { source, ended: exitCode !== null }));
}

export function showLog(attempt, pod) {
  amend({ attempt, pod, container: null, run: null });
  document.querySelector(".logs").scrollIntoView({ block: "nearest" });
}

/** Each choice keeps those before it, and leaves those after it to the server. */
function controls({ menus: { attempts, pods, containers, runs }, shown }) {
  const options = { attempt: attempts, pod: pods, container: containers, run: runs };
  const names = Object.keys(options);
  const choose = (place) => (value) =>
    amend(
      Object.fromEntries(
        names.map((name, at) => [name, at < place ? String(shown[name]) : at === place && value]),
      ),
    );
  return h(
    "div.controls",
    names.map(
      (name, place) =>
        (name !== "run" || runs.length > 1) &&
        menu(capital(name), options[name], String(shown[name]), choose(place)),
    ),
  );
}

function remarkOn({ lines, cut, shown, problems }) {
  if (problems.length) return problems.map(capital).join(". ");
  if (!shown) return "No container has run, or its log was not kept.";
  if (cut) return `The last ${counted(lines.length, "line")}; \`muster logs\` shows all that is kept.`;
  return !lines.length && "Nothing has been written.";
}

class LogTail extends HTMLElement {
  static observedAttributes = ["source", "ended"];

  #log = null;
  #isNew = true; // the log on show is not the one that is asked for
  #poll = new Poll(
    (signal) => this.#refresh(signal),
    () => (this.hasAttribute("ended") && this.#log?.final ? PAUSE_ONCE_ENDED : PAUSE),
  );

  connectedCallback() {
    this.#draw();
    this.#poll.now();
  }

  disconnectedCallback() {
    this.#poll.stop();
  }

  attributeChangedCallback(name) {
    this.#isNew ||= name === "source";
    if (this.isConnected) this.#poll.now();
  }

  get #screen() {
    return this.querySelector(".screen");
  }

  /** Lines must not slip away from somebody who has scrolled back to them, or is copying them. */
  get #paused() {
    const [screen, selection] = [this.#screen, getSelection()];
    if (!screen || this.#isNew) return false;
    const isSelecting = !selection.isCollapsed && screen.contains(selection.anchorNode);
    return isSelecting || screen.scrollHeight - screen.scrollTop - screen.clientHeight > 30;
  }

  async #refresh(signal) {
    // If the server is away, the frame says so.
    const log = !this.#paused && (await get(this.getAttribute("source"), signal).catch(() => null));
    const follows = log && !this.#paused;
    if (follows) {
      const isLost = log.problems.length && !log.lines.length && !this.#isNew;
      this.#log = isLost ? { ...this.#log, problems: log.problems } : log;
      this.#isNew = false;
    }
    this.#draw({ follows });
  }

  #follow() {
    getSelection().removeAllRanges();
    this.#screen.focus();
    this.#draw({ follows: true });
    this.#poll.now();
  }

  #draw({ follows = false } = {}) {
    const { lines = [], problems, shown } = this.#log ?? {};
    const paused = !follows && this.#paused;
    const remark = this.#log && remarkOn(this.#log);
    render(
      this,
      shown && controls(this.#log),
      h(
        "div.screen",
        { key: "screen", tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Log" },
        lines.map(([key, text]) => h("div", { key }, text)),
      ),
      paused && h("button.resume", { onclick: () => this.#follow() }, "Paused. Follow again"),
      remark && h("p.footnote", { class: problems.length > 0 && "problem" }, prose(remark)),
    );
    if (follows) this.#screen.scrollTop = this.#screen.scrollHeight;
  }
}

customElements.define("log-tail", LogTail);
