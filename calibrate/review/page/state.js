// The page's one state. It is replaced, never changed, and the screen is drawn from it alone.
//
// `work` is all that the person has in hand. Each action that can be undone, whether it is a tick,
// an edit or a save, first puts `work` as it was on `history`. So undo needs no other rule.

export const WAITING = { status: "waiting", order: "looks", by_frame: false };

/** Where the person is within a group. `frame` is null for the one that stands for the visit. */
export const at = (cursor) => ({ cursor, frame: null, box: null, alone: false });

export let state = {
  work: {
    filter: WAITING,
    trail: [], // The ids of the visits of each group that this filter has shown.
    group: 0, // A place in `trail`, or its length when there are no more.
    ...at(0),
    ticks: new Map(), // Visit id -> whether it is ticked, where that is not as it began.
    drafts: new Map(), // Visit id -> {boxes} or {count, others}, edited but not saved.
  },
  history: [], // {work, what, decision}. Only a save has a decision, which the server numbers.

  summary: null, // What the server last said of the whole file,
  visits: [], // of this group,
  upcoming: [], // and of the next.
  asking: false,
  settling: false, // A save was made a moment ago.
  message: { text: "", problem: false },

  keys: new Map(), // Key -> class.
  dialog: null,
  playing: null, // "visit", "group", or "tiles" for an audit's frames.
  beat: 0,
  tinted: true,
  drawing: true, // Whether a drag on a detector's frame draws, or moves the picture.
  dragged: null, // The box under the pointer: {number, xyxy_px}.
  lens: null, // See lens.js.
  stage: { width: 1, height: 1 },
};

let redraw = () => {};
export const onChange = (listener) => (redraw = listener);

export function update(changes) {
  const before = visit()?.id;
  state = { ...state, ...changes };
  if (visit()?.id !== before) state = { ...state, lens: null, playing: null, dragged: null };
  redraw();
}

export const say = (text, problem = false) => update({ message: { text, problem } });

/** A change of place, which undo passes over. */
export const move = (changes) => update({ work: { ...state.work, ...changes } });

/** A change that undo takes back. `what` names it, as in "Took back the tick". */
export function act(what, changes) {
  const { work, history } = state;
  update({
    work: { ...work, ...changes },
    history: [...history, { work, what }],
    message: { text: "", problem: false },
  });
}

export const visit = () => state.visits[state.work.cursor];
export const frameNumber = () => state.work.frame ?? visit()?.lead;
export const frame = () => visit()?.frames[frameNumber()];
export const isAudit = () => state.work.filter.status === "audit";

export function noun() {
  if (visit()?.is_part) return "part";
  return state.summary.has_visits && !state.work.filter.by_frame && !isAudit() ? "visit" : "frame";
}

export const startsTicked = (one) => one.waits && state.work.filter.order === "looks";
export const isTicked = (one) => state.work.ticks.get(one.id) ?? startsTicked(one);

/** What a class goes to: the ticked visits, or one that is in hand to be corrected or named. */
export function targets() {
  const { ticks, alone } = state.work;
  if (!visit()) return [];
  const isChosen = state.visits.some((one) => ticks.get(one.id));
  const ticked = state.visits.filter(isTicked);
  const isApart = (!startsTicked(visit()) && !isChosen) || (visit().of_visit && !ticked.length);
  return alone || isApart ? [visit()] : ticked;
}

/** The visit's answer, with its unsaved edits. */
export const answerOf = (one) => ({ ...one.answer, ...state.work.drafts.get(one.id) });

export function edit(what, changes, place = {}) {
  const { drafts } = state.work;
  const draft = { ...drafts.get(visit().id), ...changes };
  act(what, { drafts: new Map(drafts).set(visit().id, draft), ...place });
}

export const without = (map, visits) =>
  new Map([...map].filter(([id]) => !visits.some((one) => one.id === id)));
