// Where the user is. All of it is in the address, so reloading and going back just work.

export function route() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, uid] = path.split("/");
  const page = section !== "jobs" ? "overview" : uid ? "job" : "jobs";
  return { path, page, uid, params: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export function withQuery(path, params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

export const jobsLink = (params = {}) => withQuery("#/jobs", params);
export const jobLink = (uid) => `#/jobs/${uid}`;

/** Changes the present page's parameters, with no new entry in the history. */
export function amend(changes) {
  const { path, params } = route();
  history.replaceState(null, "", withQuery(`#/${path}`, { ...params, ...changes }));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
