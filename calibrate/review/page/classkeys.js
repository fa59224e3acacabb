// Which class each number key gives. The browser remembers it for each results file.

import { state, update } from "./state.js";

export const CLASS_KEYS = [..."1234567890"];

const store = (path) => `class keys of ${path}`;

function remember(keys, path) {
  localStorage.setItem(store(path), JSON.stringify([...keys]));
  return keys;
}

/** A class keeps its key for as long as it exists. A class with none takes a free one. */
export function keysFor({ classes, path }) {
  const drafted = [...state.work.drafts.values()].flatMap((draft) => draft.boxes ?? []);
  const names = [...classes, ...drafted.map((box) => box.label).filter(Boolean)];
  const earlier = JSON.parse(localStorage.getItem(store(path)));
  const keys = new Map(earlier?.filter(([, name]) => names.includes(name)));
  for (const name of earlier ? names : names.slice(0, CLASS_KEYS.length).sort()) {
    const free = CLASS_KEYS.find((key) => !keys.has(key));
    if (free && !keyOf(name, keys)) keys.set(free, name);
  }
  return remember(keys, path);
}

export const keyOf = (name, keys = state.keys) => [...keys].find(([, one]) => one === name)?.[0];

/** The class that had `key` gets the key that `name` had. */
export function giveKey(name, key) {
  const keys = new Map(state.keys);
  const [former, displaced] = [keyOf(name), keys.get(key)];
  keys.delete(former);
  if (former && displaced) keys.set(former, displaced);
  update({ keys: remember(keys.set(key, name), state.summary.path) });
}
