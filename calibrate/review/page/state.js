// What the reviewer has in hand. Only the server's answers say what is saved.

const CLASS_KEYS = [..."1234567890"];

export const state = {
  view: null,
  asking: false,
  commands: () => [], // The keys that apply now.
  cursor: 0,
  selected: null, // The number of a box in the current frame.
  leftOut: new Set(),
  pictures: new Map(), // Frame id -> {image} or {problem}; absent while it loads.
  drafts: new Map(), // Frame id -> boxes that were edited, but not saved.
  edits: [], // [frame id, its draft before], for undo.
  keys: new Map(), // Class -> its key. The one used longest ago comes first.
  heat: true,
  zoom: false,
};

export const frames = () => state.view?.group?.frames ?? [];
export const current = () => frames()[state.cursor];
export const isBoxed = () => Boolean(state.view?.group?.boxed);
export const isShown = (frame) => Boolean(state.pictures.get(frame.id)?.image);

/** What a key for the group applies to: the frames that wait, or those labelled like this one. */
export function chosen() {
  const answer = current()?.answer;
  const saying = (frame) =>
    JSON.stringify(frame.answer && [frame.answer.label, frame.answer.boxes]);
  return frames().filter(
    (frame) => saying(frame) === saying({ answer }) && !state.leftOut.has(frame.id),
  );
}

/** A box that is still the model's has a `status`; one that a person named has none. */
export function boxesOf(frame) {
  return state.drafts.get(frame.id) ?? frame.answer?.boxes ?? frame.detections ?? [];
}

export const isDoubtful = (box) => box.status === "review" || box.label === null;

/** A solid box is the model's word, which must not become a person's without a look. */
export const hasOnlyDoubts = (frame) =>
  boxesOf(frame).some(isDoubtful) && !boxesOf(frame).some((box) => box.status === "accept");

export function editBoxes(frame, boxes) {
  state.edits.push([frame.id, state.drafts.get(frame.id)]);
  state.drafts.set(frame.id, boxes);
}

/** Takes back the latest unsaved edit in this group. Returns whether there was one. */
export function undoEdit() {
  const place = (id) => frames().findIndex((frame) => frame.id === id);
  const latest = state.edits.findLastIndex(([id]) => place(id) >= 0);
  if (latest < 0) return false;
  const [[id, before]] = state.edits.splice(latest, 1);
  if (before) state.drafts.set(id, before);
  else state.drafts.delete(id);
  Object.assign(state, { cursor: place(id), selected: null });
  return true;
}

export function dropDrafts(ids) {
  for (const id of ids) state.drafts.delete(id);
  state.edits = state.edits.filter(([id]) => state.drafts.has(id));
}

const freeKey = () => CLASS_KEYS.find((key) => ![...state.keys.values()].includes(key));

/** A class keeps its key for as long as it exists, unless `giveKey` needs it. */
export function updateKeys({ classes, model_classes: known }) {
  const names = new Set([...classes, ...[...state.drafts.values()].flat().map((box) => box.label)]);
  state.keys = new Map([...state.keys].filter(([name]) => names.has(name)));
  const commonest = classes.slice(0, Math.min(known, CLASS_KEYS.length)).sort();
  for (const name of [...commonest, ...classes.slice(known)]) {
    if (!state.keys.has(name) && freeKey()) state.keys.set(name, freeKey());
  }
}

/** With no key free, a class in use takes that of the one unused for longest. */
export function giveKey(name) {
  const [unused, itsKey] = state.keys.entries().next().value ?? [];
  const key = state.keys.get(name) ?? freeKey();
  state.keys.delete(key ? name : unused);
  state.keys.set(name, key ?? itsKey);
}

export function keyedClasses() {
  const order = ([, key]) => CLASS_KEYS.indexOf(key);
  return [...state.keys].sort((a, b) => order(a) - order(b));
}
