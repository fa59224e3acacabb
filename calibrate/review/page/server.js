// Talking to `ood-edge review`.

async function request(path, options = {}) {
  let response;
  try {
    response = await fetch(`api/${path}`, { ...options, headers: { "X-Review": "1" } });
  } catch {
    throw new Error("ood-edge review does not answer. Start it again: saved labels are kept.");
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const text = typeof detail === "string" ? detail : `The request failed (${response.status}).`;
  throw Object.assign(new Error(text), { refused: true });
}

export const get = async (path) => (await request(path)).json();

export async function post(path, body = {}) {
  return (await request(path, { method: "POST", body: JSON.stringify(body) })).json();
}

export async function download(id, size) {
  return (await request(`picture?${new URLSearchParams({ id, size })}`)).blob();
}
