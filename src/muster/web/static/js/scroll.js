// Going back returns to where the page was scrolled to. The browser cannot do that itself, since
// the page is empty until its answer has come.

const places = new Map(); // by address
let followsLink = false;
let pending = null;

history.scrollRestoration = "manual";
addEventListener("click", (event) => (followsLink = Boolean(event.target.closest("a"))), true);

// It comes before `hashchange`, while the old page is still on show.
let left = location.hash;
addEventListener("popstate", () => {
  places.set(left, scrollY);
  pending = followsLink ? null : places.get(location.hash);
  followsLink = false;
});
addEventListener("hashchange", () => (left = location.hash));

/** To be called once the page is drawn. */
export function restoreScroll() {
  if (pending) scrollTo(0, pending);
  pending = null;
}
