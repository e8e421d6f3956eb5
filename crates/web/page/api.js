// Signing in, and requests. The key is stored where a script can use it but not read it: see `src/access.rs`.

export class Refused extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const UNREACHABLE = "hobble cannot be reached\nhint: start `hobble serve`";

/** Whether the page is at the user's `dashboard_url`, and not at a server process's own origin. */
export const isPublic = location.protocol === "https:";

/** @type {Record<string, string>} */
let proof = {};

/** @param {string} path @param {object} [body] Makes it a POST. */
export async function request(path, body) {
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { headers: proof, ...post }).catch(() => {
    throw new Refused(0, UNREACHABLE);
  });
  if (response.ok) return response;
  // An answer that is not hobble's is a proxy's.
  const { error } = await response.json().catch(() => ({}));
  throw error ? new Refused(response.status, error) : new Refused(0, UNREACHABLE);
}

/** @param {string} path @param {object} [body] */
export async function json(path, body) {
  return (await request(path, body)).json();
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @template T @param {IDBRequest<T>} asked @returns {Promise<T>} */
function outcome(asked) {
  return new Promise((resolve, reject) => {
    asked.onsuccess = () => resolve(asked.result);
    asked.onerror = () => reject(asked.error);
  });
}

/** @template T @param {(store: IDBObjectStore) => IDBRequest<T>} use */
async function stored(use) {
  const opening = indexedDB.open("hobble", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore("keys");
  const database = await outcome(opening);
  const result = outcome(use(database.transaction("keys", "readwrite").objectStore("keys")));
  database.close();
  return result;
}

/** Spends a link's code. False if this browser has a key already, which it keeps. @param {string} code */
export async function signIn(code) {
  await connect().catch(() => {});
  const { name, key } = await json("/api/sign-in", { code });
  if (!key) return false;
  const method = { name: "HMAC", hash: "SHA-256" };
  const sealed = await crypto.subtle.importKey("raw", new TextEncoder().encode(key), method, false, ["sign"]);
  await stored((store) => store.put({ name, key: sealed }, "browser"));
  await connect();
  return true;
}

/** Needed again for each server process. @returns {Promise<{lasts: boolean}>} */
export async function connect() {
  /** @type {[{name: string, key: CryptoKey} | undefined, {challenge: string}]} */
  const [browser, { challenge }] = await Promise.all([stored((store) => store.get("browser")), json("/api/challenge")]);
  if (browser) {
    const sign = async (/** @type {string} */ purpose) => {
      const bytes = await crypto.subtle.sign("HMAC", browser.key, new TextEncoder().encode(`${purpose} ${challenge}`));
      return Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");
    };
    proof = { Authorization: `Bearer ${browser.name}.${await sign("session")}`, "X-OMG-Token": await sign("csrf") };
  }
  return json("/api/session");
}
