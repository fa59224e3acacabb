// Talking to `ood-edge review`, and keeping the pictures that it sent.

const KEPT_THUMBNAILS = 200;
const KEPT_PICTURES = 8;
const caches = { true: new Map(), false: new Map() };

async function request(path, options = {}) {
  const response = await fetch(`api/${path}`, { ...options, headers: { "X-Review": "1" } }).catch(
    () => {
      throw new Error("ood-edge review does not answer. Start it again: saved labels are kept.");
    },
  );
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The request failed (${response.status}).`);
}

export async function get(path, query = {}) {
  return (await request(`${path}?${new URLSearchParams(query)}`)).json();
}

export async function post(path, body = null) {
  return (await request(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/** Resolves to an address for an <img>. A failure is not kept, since a card may come back. */
export function picture(id, thumbnail) {
  const cache = caches[thumbnail];
  const address = cache.get(id) ?? download(id, thumbnail);
  cache.delete(id); // The one used longest ago comes first.
  cache.set(id, address);
  address.catch(() => cache.delete(id));
  if (cache.size > (thumbnail ? KEPT_THUMBNAILS : KEPT_PICTURES)) {
    const [oldest, unused] = cache.entries().next().value;
    cache.delete(oldest);
    unused.then(URL.revokeObjectURL, () => {});
  }
  return address;
}

async function download(id, thumbnail) {
  const response = await request(`picture?${new URLSearchParams({ id, thumbnail })}`);
  return URL.createObjectURL(await response.blob());
}

/** A few at a time, so that a label never waits behind a queue of pictures. */
export async function inTurn(items, atOnce, work) {
  const queue = items.values();
  const worker = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
}
