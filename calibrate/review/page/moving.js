// Going from group to group, visit to visit and frame to frame.

import { keysFor } from "./classkeys.js";
import { picture, retryPictures } from "./pictures.js";
import { get, post } from "./server.js";
import { WAITING, at, frame, frameNumber, move, say, state, update, visit } from "./state.js";

const POLL_MS = 5000;
const BEAT_MS = 350;
const THIS_GROUP_FIRST_MS = 200; // Fetching the next one would slow its drawing.

/** One exchange with the server at a time. No command is taken until it is over. */
export async function ask(exchange) {
  if (state.asking) return;
  update({ asking: true });
  try {
    await exchange();
  } catch (error) {
    say(error.message, true);
  }
  update({ asking: false });
}

function fetchGroup({ filter, trail, group }) {
  const which = trail[group] ? { visits: trail[group] } : { seen: trail.flat() };
  return post("group", { filter, ...which });
}

/** Makes `work` the work in hand, with its group as the server now has it. */
export async function show(work, choosePlace = () => ({})) {
  const { summary, visits } = await fetchGroup(work);
  const isNew = !work.trail[work.group] && visits.length > 0;
  const trail = isNew ? [...work.trail, visits.map((one) => one.id)] : work.trail;
  work = { ...work, trail, ...choosePlace(visits) };
  if (!visits[work.cursor]?.frames[work.frame ?? 0]) work = { ...work, ...at(0) };
  retryPictures();
  update({ work, summary, visits, upcoming: [], keys: keysFor(summary) });
  if (visits.length) setTimeout(lookAhead, THIS_GROUP_FIRST_MS, work, visits);
}

function lookAhead(work, visits) {
  if (state.visits !== visits) return;
  fetchGroup({ ...work, group: work.group + 1 }).then(
    (next) => state.visits === visits && update({ upcoming: next.visits }),
    () => {}, // It is only to fetch pictures ahead. Going there will tell of the fault.
  );
}

export const firstWaiting = (visits) =>
  at(
    Math.max(
      0,
      visits.findIndex((one) => one.waits),
    ),
  );

export const showGroup = (group) => show({ ...state.work, group }, firstWaiting);

export function go(step) {
  const { group, trail } = state.work;
  if (group + step < 0) throw new Error("This is the first group. “Show” finds earlier labels.");
  if (group + step > trail.length) throw new Error("There are no more groups.");
  say("");
  ask(() => showGroup(group + step));
}

const afresh = (filter) => show({ ...state.work, filter, trail: [], group: 0 }, firstWaiting);

export function browse(filter) {
  update({ dialog: null, message: { text: "", problem: false } });
  ask(() => afresh(filter));
}

const MAX_GROUP = 20; // As on the server.

export function showUnsaved() {
  // They need not look alike, and in this order a class goes only to the one in hand.
  const filter = { ...WAITING, order: "time", by_frame: state.work.filter.by_frame };
  const trail = [[...state.work.drafts.keys()].slice(0, MAX_GROUP)];
  update({ dialog: null });
  ask(() => show({ ...state.work, filter, trail, group: 0, ticks: new Map(), ...at(0) }));
}

export function open() {
  ask(async () => {
    await afresh(state.work.filter);
    if (state.summary.has_audit) say("An audit has been drawn. “Audit” goes on with it.");
  });
}

export function reload() {
  return ask(async () => {
    await post("reload");
    await afresh(state.work.filter);
    say("Loaded the results again.");
  });
}

const round = (place, length) => (place + length) % length;
export const stepVisit = (step) => move(at(round(state.work.cursor + step, state.visits.length)));
const frameAfter = (step) => round(frameNumber() + step, visit().frames.length);

export function showFrame(frame) {
  update({ playing: null, work: { ...state.work, frame } });
}

export const stepFrame = (step) => showFrame(frameAfter(step));

let beats = null;

function playNextTile() {
  if (!picture(frame(), "full")) return;
  stepVisit(1);
  update({ playing: "tiles" }); // Any other change of tile stops the playing.
}

export function play(what) {
  clearInterval(beats);
  move({ alone: false });
  update({ playing: state.playing === what ? null : what, beat: 0 });
  beats = setInterval(() => {
    if (!state.playing) clearInterval(beats);
    else if (state.playing === "group") update({ beat: state.beat + 1 });
    else if (state.playing === "tiles") playNextTile();
    else if (picture(visit().frames[frameAfter(1)], "full")) move({ frame: frameAfter(1) });
  }, BEAT_MS);
}

/** Offers the rows that `run` adds or, when nothing waits, loads them. */
export function watchResults(after_ms = POLL_MS) {
  setTimeout(async () => {
    const started = performance.now();
    if ((await get("stale").catch(() => false)) && state.summary) {
      update({ summary: { ...state.summary, stale: true } });
      if (!visit() && !state.summary.matching && !state.dialog) await reload();
    }
    // A large file is slow to load, and `run` needs the machine.
    watchResults(Math.max(POLL_MS, 20 * (performance.now() - started)));
  }, after_ms);
}
