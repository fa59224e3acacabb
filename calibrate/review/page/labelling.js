// Ticking, saving, renaming and undoing.

import { boxesOf, hasOnlyDoubts, nameBox, withDoubtsNamed } from "./boxes.js";
import { giveKey, keyOf } from "./classkeys.js";
import { ask, firstWaiting, show, showGroup } from "./moving.js";
import { isShown, tilePicture } from "./pictures.js";
import { post } from "./server.js";
import {
  WAITING,
  act,
  answerOf,
  at,
  edit,
  frame,
  isAudit,
  isTicked,
  noun,
  say,
  startsTicked,
  state,
  targets,
  update,
  visit,
  without,
} from "./state.js";
import { count, distinct, loose, saying } from "./words.js";

const SETTLE_MS = 400; // Longer than a double press, which would label what came next unseen.

export function tick(some, isOn, place = {}) {
  const ticks = without(state.work.ticks, some);
  for (const one of some) if (isOn(one) !== startsTicked(one)) ticks.set(one.id, isOn(one));
  act("the tick", { ticks, alone: false, ...place });
}

/** Turns the tick of the first, and gives the others the same. */
export function toggle(some, place) {
  const isOn = !isTicked(some[0]);
  tick(some, () => isOn, place);
}

export const setCount = (value) => amend("the count", { count: value });
export const setOthers = (others) => amend("the second species", { others });

/** The saving of an amendment, while it lasts. The same visit stays in sight. */
export let amending = null;

/** A visit that has its species is saved at once. For any other, the edit waits for one. */
function amend(what, changes) {
  const one = visit();
  if (one.waits || !isSpecies(one.answer?.label)) return edit(what, changes);
  const answer = { ...asShown(one, { ...answerOf(one), ...changes }), version: one.version };
  amending = ask(async () => {
    await decide(what, "labels", { answers: { [one.id]: answer }, by_frame: isByFrame() });
    await show({ ...state.work, drafts: without(state.work.drafts, [one]) });
    say(`Saved ${saying(answer)}.`);
  }).finally(() => (amending = null));
}

export function addSpecies(label) {
  const others = (answerOf(visit()).others ?? []).filter((other) => other.label !== label);
  setOthers([...others, { label }]);
}

/** The most animals that the model found in one frame, or 0 if it does not look for them. */
export function mostFound({ frames }) {
  const isAnimal = (find) => !["person", "vehicle"].includes((find.detector ?? find).label);
  return Math.max(...frames.map((one) => one.detections?.filter(isAnimal).length ?? 0));
}

export const isEmpty = (name) => ["empty", "blank"].includes(loose(name));
export const isSpecies = (name) => Boolean(name) && !isEmpty(name);
const isByFrame = () => state.work.alone || state.work.filter.by_frame || isAudit();
const namesIn = (answer) => [answer?.label, ...(answer?.others ?? []).map(({ label }) => label)];

/** Whether these are frames of visits that were given different species. */
const areMixed = (some) => distinct(some.map((one) => one.of_visit?.label)).length > 1;

/** The species that single frames were given, and that their visit's answer lacks. */
export const speciesApart = ({ frames, answer }) =>
  distinct(frames.flatMap((one) => namesIn(one.answer))).filter(
    (name) => isSpecies(name) && !namesIn(answer).includes(name),
  );

function named(one, label, edited = answerOf(one)) {
  if (isEmpty(label) || state.work.alone) return { label };
  const animals = edited.count ?? (label === one.of_visit?.label ? one.of_visit.count : null);
  const others = (edited.others ?? []).filter((other) => other.label !== label);
  return { label, count: animals, others };
}

/** Saving a labelled visit again loses none of the species that its tile shows. */
function asShown(one, edited) {
  const answer = named(one, shownLabel(one), edited);
  if (!isSpecies(one.answer?.label)) return answer;
  const apart = speciesApart(one).filter((name) => !namesIn(answer).includes(name));
  return { ...answer, others: [...answer.others, ...apart.map((label) => ({ label }))] };
}

export function applyClass(name) {
  if (!visit().boxed) {
    // The model stopped each of these for a flaw, so each must be looked at before it is let off.
    const some = name === visit().good ? [visit()] : targets();
    if (isSpecies(name) && areMixed(some)) {
      throw new Error(
        "Nothing was saved: these frames are from visits of different species. " +
          "Enter gives this one its visit's, and O ticks only this one.",
      );
    }
    save(some, (one) => named(one, name), `as ${name}`);
  } else if (isEmpty(name)) {
    saveEmpty([visit()]);
  } else if (state.work.box !== null) {
    nameBox(name);
  } else {
    const doubted = targets().filter(hasOnlyDoubts);
    if (!doubted.length) {
      throw new Error("No frame here has only dashed boxes. Select a box, or draw one.");
    }
    save(doubted, (one) => ({ boxes: withDoubtsNamed(one, name) }), `with dashed boxes as ${name}`);
  }
}

export const saveEmpty = (some) =>
  save(some, (one) => (one.boxed ? { boxes: [] } : { label: state.summary.empty }), "as empty");

export const saveUnsure = (some) => save(some, () => ({}), "as “cannot tell”", false);

/** The label that saving it as it stands would give: a person's, or else the model's guess. */
export const shownLabel = (one) => (one.answer ?? one.of_visit)?.label ?? one.guesses?.[0]?.label;

export const canSaveAsShown = (one) => Boolean(one.boxed ? boxesOf(one).length : shownLabel(one));

export function saveAsShown(some) {
  if (some.flatMap(boxesOf).some((box) => box.label === null)) {
    throw new Error("A box has no name. Select it and choose a class, or delete it.");
  }
  if (visit().boxed && !some.every(canSaveAsShown)) {
    throw new Error("This frame has no box. Draw one, or press E if it is empty.");
  }
  const boxes = (one) => boxesOf(one).map(({ xyxy_px, label }) => ({ xyxy_px, label }));
  const names = visit().boxed ? "shown" : distinct(some.map(shownLabel)).join(", ");
  save(some, (one) => (one.boxed ? { boxes: boxes(one) } : asShown(one)), `as ${names}`);
}

/** Only what is in sight gets a label. */
function save(some, answer, how, needsPicture = true) {
  if (state.settling)
    throw new Error("Saved once. The second press came too soon, and did nothing.");
  if (state.asking || !some.every(tilePicture)) {
    throw new Error("The pictures are still loading, so nothing was saved. Do it again.");
  }
  if (!some.length) throw new Error(`No ${noun()} here is ticked for that.`);
  const seen = needsPicture ? some.filter(isShown) : some;
  if (!seen.length) throw new Error("With no picture, it takes no label. Choose “Cannot tell”.");
  const { work } = state;
  const entry = ({ id, version }, one) => [id, { ...answer(one), version }];
  const answers = Object.fromEntries(seen.map((one) => entry(work.alone ? frame() : one, one)));
  const saved = `${count(seen.length, work.alone ? "frame" : noun())} ${how}`;
  update({ playing: null });
  ask(async () => {
    await decide(`saving ${saved}`, "labels", { answers, by_frame: isByFrame() });
    await goOn(seen);
    say(`Saved ${saved}.`);
    update({ settling: true });
    setTimeout(() => update({ settling: false }), SETTLE_MS);
  });
}

async function decide(what, path, body) {
  const { work } = state;
  try {
    const reply = await post(path, body);
    update({ history: [...state.history, { work, what, decision: reply.decision }] });
    return reply;
  } catch (error) {
    if (error.refused) await show(work); // It may be that another tab has been at work.
    throw error;
  }
}

/** To what still waits in this group, or else to the next group that has anything waiting. */
async function goOn(saved) {
  const { work, visits } = state;
  if (work.alone) return show({ ...work, alone: false });
  const rest = visits.filter((one) => one.waits && !saved.includes(one));
  // Those that were left out are ticked once they are all that is left, if one class may suit them.
  const ticks = without(work.ticks, rest.some(isTicked) || areMixed(rest) ? saved : visits);
  const after = { ...work, ticks, drafts: without(work.drafts, saved), box: null };
  if (!saved.some((one) => one.waits)) return show(after);
  if (rest.length) {
    const onward = [...visits.slice(work.cursor), ...visits].filter((one) => rest.includes(one));
    return show(after, () => at(visits.indexOf(onward.find(isTicked) ?? onward[0])));
  }
  await show({ ...after, group: work.group + 1 }, firstWaiting);
  while (visit() && state.work.group < work.trail.length && !state.visits.some((v) => v.waits)) {
    await showGroup(state.work.group + 1);
  }
}

export function rename(old, name) {
  ask(async () => {
    const key = keyOf(old);
    const { frames } = await decide(`renaming ${old}`, "rename", { old, new: name });
    const isNewName = !state.summary.classes.includes(name);
    await show(state.work);
    const { classes } = state.summary;
    if (key && isNewName && classes.includes(name) && !classes.includes(old)) giveKey(name, key);
    say(`Renamed ${old} to ${name} in ${count(frames, "frame")}.`);
  });
}

/** Takes back this tab's latest action or, with none left, the file's latest labels. */
export function undo() {
  const entry = state.history.at(-1);
  ask(async () => {
    if (!entry) return undoEarlierLabels();
    if (entry.decision) await takeBack(entry.decision);
    update({ history: state.history.slice(0, -1) });
    await show(entry.work);
    say(`Took back ${entry.what}.`);
  });
}

async function takeBack(decision) {
  try {
    return await post("undo", { decision });
  } catch (error) {
    if (error.refused) {
      update({ history: [] }); // What it holds no longer follows from the file.
      await show(state.work);
    }
    throw error;
  }
}

async function undoEarlierLabels() {
  const { frames, visits } = await takeBack(state.summary.latest);
  const filter = isAudit() ? state.work.filter : WAITING;
  const trail = visits.length && !isAudit() ? [visits] : [];
  await show({ ...state.work, filter, trail, group: 0 }, firstWaiting);
  say(`Took back the labels of ${count(frames, "frame")}.`);
}
