// Which class each number key gives. The browser remembers it from one results file to the next.

import { state, update } from "./state.js";

export const CLASS_KEYS = [..."1234567890"];

const STORE = "class keys";

/** [key, class] pairs, the latest first. Classes of different projects can share a key. */
const remembered = () => JSON.parse(localStorage.getItem(STORE)) ?? [];

function remember(keys) {
  const others = remembered().filter(([, name]) => !keyOf(name, keys));
  localStorage.setItem(STORE, JSON.stringify([...keys, ...others]));
  return keys;
}

/** A class keeps its key. One with none takes a free key, and if it can, one that no class has had. */
export function keysFor({ classes }) {
  const drafted = [...state.work.drafts.values()].flatMap((draft) => draft.boxes ?? []);
  const names = [...classes, ...drafted.map((box) => box.label).filter(Boolean)];
  const [earlier, keys] = [remembered(), new Map()];
  for (const [key, name] of earlier) if (names.includes(name) && !keys.has(key)) keys.set(key, name);
  const unused = CLASS_KEYS.filter((key) => !earlier.some(([used]) => used === key));
  for (const name of keys.size ? names : names.slice(0, CLASS_KEYS.length).sort()) {
    const free = [...unused, ...CLASS_KEYS].find((key) => !keys.has(key));
    if (free && !keyOf(name, keys)) keys.set(free, name);
  }
  return remember(keys);
}

export const keyOf = (name, keys = state.keys) => [...keys].find(([, one]) => one === name)?.[0];

/** The class that had `key` gets the key that `name` had. */
export function giveKey(name, key) {
  const keys = new Map(state.keys);
  const [former, displaced] = [keyOf(name), keys.get(key)];
  keys.delete(former);
  if (former && displaced) keys.set(former, displaced);
  update({ keys: remember(keys.set(key, name)) });
}
