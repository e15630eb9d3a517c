// What surrounds every page: the bar, and whatever the user should know before trusting the rest.

import { Refused } from "./api.js";
import { h } from "./dom.js";
import { clock, moment, zone } from "./format.js";
import { prose } from "./parts.js";
import { nextTheme, theme } from "./theme.js";

export function frame({ page, contact, failure, overdue, redraw }, content) {
  const now = Date.now() / 1000;
  const alarm = alarmOf(contact, failure, now);
  const isLive = !alarm && !overdue && contact?.ready;
  const themed = `Theme: ${theme()}`;
  const tab = (href, label, current) => h("a", { href, "aria-current": current && "page" }, label);
  return [
    h(
      "header.top",
      h("span.brand", h("img", { src: "icon.svg", alt: "" }), "muster"),
      h(
        "nav",
        { "aria-label": "Pages" },
        tab("#/", "Overview", page === "overview"),
        tab("#/jobs", "Jobs", page === "jobs" || page === "job"),
        tab("#/history", "History", page === "history"),
        tab("#/usage", "Usage", page === "usage"),
      ),
      h("span.cluster", contact?.cluster.replace(/^https?:\/\//, "")),
      h(
        "span.pulse",
        { class: alarm ? "lost" : isLive && "live" },
        alarm ? "Not live" : isLive ? "Live" : contact?.ready ? "Updating" : "Connecting",
      ),
      h("time.clock", clock(now), " ", h("span.quiet", zone(now))),
      h("button.theme", {
        title: themed,
        "aria-label": themed,
        onclick: () => (nextTheme(), redraw()),
      }),
    ),
    h(
      "div",
      { role: "alert" },
      alarm && h("p.alarm", h("strong", alarm.headline), " ", prose(alarm.detail)),
    ),
    contact?.notices.length > 0 &&
      h(
        "aside.notices",
        { "aria-label": "What is hidden" },
        contact.notices.map((notice) => h("p", prose(notice))),
      ),
    h("main", { tabindex: -1, class: !isLive && "stale" }, content),
  ];
}

function alarmOf(contact, failure, now) {
  const since = contact ? `This is how things stood at ${moment(contact.heardAt, now)}.` : "";
  if (failure instanceof Refused) {
    const headline =
      failure.status === 403 ? "This address is out of date." : "muster ui could not answer.";
    return { headline, detail: `${failure.message} ${since}` };
  }
  if (failure) return { headline: "muster ui is not answering.", detail: `${since} Trying again.` };
  if (contact?.outage) {
    const detail = `${since} Trying again. The last error: ${contact.outage}`;
    return { headline: "The cluster is out of reach.", detail };
  }
  if (contact?.lagging.length) {
    const detail = `Trying again. Cannot follow ${contact.lagging.join("; ")}`;
    return { headline: "Part of this page is out of date.", detail };
  }
  if (!contact?.noController) return null;
  return {
    headline: "No controller is running.",
    detail:
      "No job starts, and the queues' use, the reasons and the expected starts are out of date. " +
      "Check that `muster controller` is running.",
  };
}
