// Asking the server, again and again.

import { Keys, newChallenge } from "./keys.js";
import { theme } from "./theme.js";

const PATIENCE = 15_000;
const LONG_PATIENCE = 120_000; // for answers that may wait for a slow node or the history
const STRANGER =
  "A new `muster ui`, or another program, has this port. Open the address that `muster ui` printed.";

let keys = null;
let move = null;

export class Refused extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

/** Checks that `muster ui` has the port, and moves to its new address if it has started again. */
async function verify(signal) {
  try {
    keys ??= new Keys(await ask("api/key", signal));
    const challenge = newChallenge();
    const reply = await ask(`/proof?challenge=${challenge}`, signal);
    const address = await keys.addressOf(challenge, reply);
    if (!address) throw new Refused(403, STRANGER);
    if (address.pathname !== location.pathname) {
      // Another check would start the move over, so each waits for the same one.
      move ??= new Promise((resolve) => {
        location.replace(`${address}?theme=${theme()}${location.hash}`);
        setTimeout(resolve, PATIENCE);
      }).then(() => (move = null));
      await move;
    }
  } catch (error) {
    const isStranger = error instanceof Refused || error instanceof SyntaxError;
    throw isStranger ? new Refused(403, STRANGER) : error;
  }
}

/** Another program may have taken the port since the last question, so each is checked. */
export async function get(path, signal) {
  await verify(signal);
  return ask(`api/${path}`, signal, path === "status" ? PATIENCE : LONG_PATIENCE);
}

async function ask(url, signal, patience = PATIENCE) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(patience)]);
  const reply = await fetch(url, { signal: limited });
  if (!reply.ok) throw new Refused(reply.status, await reply.text());
  return reply.json();
}

/** Runs `ask(signal)` with `pause()` between runs, one at a time, and not while the tab is hidden. */
export class Poll {
  #timer;
  #current;

  constructor(ask, pause) {
    this.ask = ask;
    this.pause = pause;
  }

  /** Starts over, giving up any run that is under way. */
  async now() {
    this.stop();
    const { signal } = (this.#current = new AbortController());
    const wake = () => document.hidden || this.now();
    document.addEventListener("visibilitychange", wake, { signal });
    try {
      await this.ask(signal);
    } finally {
      if (!signal.aborted) this.#later();
    }
  }

  stop() {
    clearTimeout(this.#timer);
    this.#current?.abort();
  }

  #later() {
    this.#timer = setTimeout(() => (document.hidden ? this.#later() : this.now()), this.pause());
  }
}
