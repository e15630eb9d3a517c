// What surrounds every page: the bar, and whatever the user should know before trusting the rest.

import { Refused } from "./api.js";
import { h } from "./dom.js";
import { clock, moment } from "./format.js";
import { prose } from "./parts.js";
import { nextTheme, theme } from "./theme.js";

export function frame({ page, contact, failure, now, redraw }, content) {
  const alarm = alarmOf(contact, failure, now);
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
        tab("#/jobs", "Jobs", page !== "overview"),
      ),
      h("span.cluster", contact?.cluster.replace(/^https?:\/\//, "")),
      h(
        "span.pulse",
        { class: alarm ? "lost" : contact?.ready && "live" },
        alarm ? "Not live" : contact?.ready ? "Live" : "Connecting",
      ),
      h("time.clock", clock(now)),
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
    h("main", { tabindex: -1, class: alarm && "stale" }, content),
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
  if (!contact?.outage) return null;
  return {
    headline: "The cluster is out of reach.",
    detail: `${since} Trying again. The last error: ${contact.outage}`,
  };
}
