// The end of one container's log. It asks by itself, so that a slow node holds up nothing else.

import { get, Poll } from "../api.js";
import { h, render } from "../dom.js";
import { capital, counted } from "../format.js";
import { menu, panel, prose } from "../parts.js";
import { amend, withQuery } from "../route.js";

export function logsPanel(uid, pods, pod, params) {
  const container = pod.containers.includes(params.container)
    ? params.container
    : pod.containers[0];
  const previous = Boolean(params.previous) && pod.restarts > 0;
  const source = withQuery(`jobs/${uid}/log`, { pod: pod.uid, container, previous });
  const controls = h(
    "div.controls",
    pod.restarts > 0 &&
      h(
        "label",
        h("input", {
          type: "checkbox",
          checked: previous,
          onchange: (e) => amend({ previous: e.target.checked }),
        }),
        " Before its last restart",
      ),
    menu(
      "Pod",
      pods.map((each) => [each.name, each.name]),
      pod.name,
      (pod) => amend({ pod, container: null }),
    ),
    pod.containers.length > 1 &&
      menu(
        "Container",
        pod.containers.map((name) => [name, name]),
        container,
        (container) => amend({ container }),
      ),
  );
  return panel("Logs", controls, h("log-tail", { key: source, source }));
}

function remarkOn({ lines, cut, problem }) {
  if (problem) return capital(problem);
  if (cut) return `The last ${counted(lines.length, "line")}; \`muster logs\` has more.`;
  return !lines.length && "Nothing has been written.";
}

class LogTail extends HTMLElement {
  #poll = new Poll((signal) => this.#refresh(signal), 2000);
  #log = null;

  connectedCallback() {
    this.#draw();
    this.#poll.now();
  }

  disconnectedCallback() {
    this.#poll.stop();
  }

  get #screen() {
    return this.querySelector(".screen");
  }

  /** Lines must not slip away from somebody who has scrolled back to them, or is copying them. */
  get #paused() {
    const [screen, selection] = [this.#screen, getSelection()];
    if (!screen) return false;
    const isSelecting = !selection.isCollapsed && screen.contains(selection.anchorNode);
    return isSelecting || screen.scrollHeight - screen.scrollTop - screen.clientHeight > 30;
  }

  async #refresh(signal) {
    // If the server is away, the frame says so.
    const log = !this.#paused && (await get(this.getAttribute("source"), signal).catch(() => null));
    const follows = log && !this.#paused;
    if (follows) this.#log = log.problem ? { ...this.#log, problem: log.problem } : log;
    this.#draw({ follows });
  }

  #follow() {
    getSelection().removeAllRanges();
    this.#screen.focus();
    this.#draw({ follows: true });
  }

  #draw({ follows = false } = {}) {
    const { lines = [], problem } = this.#log ?? {};
    const paused = !follows && this.#paused;
    const remark = this.#log && remarkOn(this.#log);
    render(
      this,
      h(
        "div.screen",
        { tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Log" },
        lines.map(([key, text]) => h("div", { key }, text)),
      ),
      paused && h("button.resume", { onclick: () => this.#follow() }, "Paused. Follow again"),
      remark && h("p.footnote", { class: problem && "problem" }, prose(remark)),
    );
    if (follows) this.#screen.scrollTop = this.#screen.scrollHeight;
  }
}

customElements.define("log-tail", LogTail);
