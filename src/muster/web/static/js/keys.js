// The page's half of web/keys.py, which says why. The key must never be stored or sent.

const bytes = (text) => new TextEncoder().encode(text);
const hex = (array) => Array.from(array, (byte) => byte.toString(16).padStart(2, "0")).join("");

export const newChallenge = () => hex(crypto.getRandomValues(new Uint8Array(16)));

export class Keys {
  #key;

  constructor(key) {
    const algorithm = { name: "HMAC", hash: "SHA-256" };
    this.#key = crypto.subtle.importKey("raw", bytes(key), algorithm, false, ["sign"]);
  }

  /** The address of the `muster ui` that gave this reply, or null if something else gave it. */
  async addressOf(challenge, { start, proof }) {
    if (proof !== (await this.#sign(`proof ${start} ${challenge}`))) return null;
    const address = new URL(`/${(await this.#sign(`token ${start}`)).slice(0, 32)}/`, location);
    if (address.hostname.endsWith(".localhost")) {
      address.hostname = `${(await this.#sign(`host ${start}`)).slice(0, 16)}.localhost`;
    }
    return address;
  }

  async #sign(text) {
    return hex(new Uint8Array(await crypto.subtle.sign("HMAC", await this.#key, bytes(text))));
  }
}
