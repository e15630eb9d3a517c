// Asking the server, again and again.

const PATIENCE = 15_000;

export class Refused extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

export async function get(path, signal) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]);
  const reply = await fetch(`api/${path}`, { signal: limited });
  if (!reply.ok) throw new Refused(reply.status, await reply.text());
  return reply.json();
}

/** Runs `ask(signal)` with a pause between runs, one at a time, and not while the tab is hidden. */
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
    this.#timer = setTimeout(() => (document.hidden ? this.#later() : this.now()), this.pause);
  }
}
