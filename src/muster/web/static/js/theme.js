// Light, dark, or whichever the system prefers.

const THEMES = ["auto", "light", "dark"];
const root = document.documentElement;

export const theme = () => root.dataset.theme;

export function nextTheme() {
  root.dataset.theme = THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length];
  stored((storage) => storage.setItem("muster-theme", theme()));
}

/** A browser may forbid storage altogether, and then the choice is only not remembered. */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

// A page that has followed `muster ui` to a new origin brings its theme along.
const brought = THEMES.find((name) => location.search === `?theme=${name}`);
root.dataset.theme = stored((storage) => storage.getItem("muster-theme")) ?? brought ?? "auto";
