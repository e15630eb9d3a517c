// Where the user is. All of it is in the address, so reloading and going back just work.

export const ANY_NAMESPACE = "-";
const SECTIONS = ["jobs", "history", "usage"];

/** A job is at `jobs/NAMESPACE/NAME`, where the name may be `KIND/NAME`, or at `jobs/UID`. */
export function route() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const params = Object.fromEntries(new URLSearchParams(query.join("?")));
  const [section, first, ...rest] = path.split("/").filter(Boolean).map(decoded);
  if (section !== "jobs" || !first) {
    return { path, params, page: SECTIONS.includes(section) ? section : "overview" };
  }
  const job = rest.length
    ? { namespace: first !== ANY_NAMESPACE && first, name: rest.join("/"), uid: params.uid }
    : { uid: first };
  // Two jobs that have had one name are two pages.
  return { path: withQuery(path, { uid: params.uid }), params, page: "job", job };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function withQuery(path, params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

export const jobsLink = (params = {}) => withQuery("#/jobs", params);
export const historyLink = (params = {}) => withQuery("#/history", params);
export const jobLink = ({ namespace, name, uid }, params = {}) =>
  withQuery(`#/jobs/${namespace}/${name}`, { uid, ...params });

/** It has no secret, and leads to the dashboard of whoever opens it: see web/links.py. */
export const sharedLink = (port, job, params) =>
  `http://127.0.0.1:${port}${jobLink(job, params).slice(1)}`;

/** The page that a pasted link means, if it is a link to a job. */
export function pageOfLink(text) {
  const [, job] = text.trim().match(/^http:\/\/\S*?(\/jobs\/\S+)$/) ?? [];
  return job && `#${job}`;
}

/** Changes the present page's parameters, with no new entry in the history. */
export function amend(changes) {
  const [path] = location.hash.split("?");
  history.replaceState(null, "", withQuery(path || "#/", { ...route().params, ...changes }));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
