// Everything that a key or a button can do. The buttons and the help are both drawn from here.

import { addBox, deleteBox, nudgeBox, selectNextBox, selectedBox } from "./boxes.js";
import {
  amending,
  applyClass,
  canSaveAsShown,
  mostFound,
  saveAsShown,
  saveEmpty,
  saveUnsure,
  setCount,
  tick,
  toggle,
  undo,
} from "./labelling.js";
import { lens, pan, toggleZoom, zoomBy } from "./lens.js";
import { go, play, reload, stepFrame, stepVisit } from "./moving.js";
import {
  answerOf,
  frame,
  isAudit,
  isTicked,
  move,
  say,
  state,
  targets,
  update,
  visit,
} from "./state.js";

const always = () => true;
const takesLabel = () => visit() && !frame().error;
const isBoxed = () => takesLabel() && visit().boxed;
const isBurst = () => visit()?.frames.length > 1;
const isGroup = () => takesLabel() && state.visits.length > 1;
const isCounted = () => takesLabel() && !visit().boxed && !visit().is_part && !state.work.alone;
const canBeEmpty = () => takesLabel() && (visit().boxed || !visit().is_part);
const canSave = () => isBoxed() || (takesLabel() && !state.work.alone && canSaveAsShown(visit()));
const open = (dialog) => () => update({ dialog, playing: null, message: { text: "" } });

function stepCount(step) {
  const counted = answerOf(visit()).count ?? Math.max(1, mostFound(visit()));
  setCount(Math.max(1, counted + step));
}

const command = (key, help, run, applies = visit) => ({ key, help, run, applies });

/** By the heading in the help, and then by name. */
export const SECTIONS = {
  Labelling: {
    name: command("N", "Find any class by its name, or make a new one.", open("name"), takesLabel),
    empty: command("E", "Nothing is there.", () => applyClass(state.summary.empty), canBeEmpty),
    save: command("Enter", "Save this one as it is shown.", () => saveAsShown([visit()]), canSave),
    saveAll: command(
      "Shift+Enter",
      "Save each ticked one as it is shown.",
      () => saveAsShown(targets().filter(canSaveAsShown)),
      () => canSave() && isGroup() && (visit().boxed || !visit().is_part),
    ),
    unsure: command("C", "You cannot tell what this is.", () => saveUnsure([visit()]), takesLabel),
    unsureAll: command(
      "Shift+C",
      "The same for all that are ticked.",
      () => saveUnsure(targets()),
      isGroup,
    ),
    more: command("+", "Count one more animal in this visit.", () => stepCount(1), isCounted),
    fewer: command("-", "Count one fewer.", () => stepCount(-1), isCounted),
    second: command("A", "Add a second species to this visit.", open("second"), isCounted),
    alone: command(
      "F",
      "Give the next label to this frame only.",
      () => update({ playing: null, work: { ...state.work, alone: !state.work.alone } }),
      isBurst,
    ),
    undo: command("U", "Undo the latest tick, edit or save. So does Ctrl+Z.", undo, always),
  },
  Ticking: {
    tick: command("X", "Leave this one out, or put it back.", () => toggle([visit()]), takesLabel),
    rest: command(
      "Shift+X",
      "The same for it and all that follow.",
      () => toggle(state.visits.slice(state.work.cursor)),
      isGroup,
    ),
    only: command(
      "O",
      "Tick only this one.",
      () => tick(state.visits, (v) => v === visit()),
      isGroup,
    ),
    all: command(
      "T",
      "Tick them all, or none.",
      () => tick(state.visits, () => !state.visits.every(isTicked)),
      isGroup,
    ),
  },
  Looking: {
    previous: command("ArrowLeft", "The one before, in this group.", () => stepVisit(-1)),
    next: command("ArrowRight", "The one after.", () => stepVisit(1)),
    back: command("ArrowUp", "The group before, even if it is finished.", () => go(-1), always),
    onward: command("ArrowDown", "The next group.", () => go(1), always),
    earlier: command(",", "The visit's frame before.", () => stepFrame(-1), isBurst),
    later: command(".", "Its next frame.", () => stepFrame(1), isBurst),
    play: command(
      "P",
      "Play the visit's frames.",
      () => play(isAudit() ? "tiles" : "visit"),
      () => (isAudit() ? isGroup() : isBurst()),
    ),
    playAll: command(
      "Shift+P",
      "Play all the group's visits, to see what moves.",
      () => play("group"),
      () => isGroup() && state.visits.some((one) => one.frames.length > 1),
    ),
    zoom: command("Z", "Show the animal, box or flaw large, or the whole frame.", toggleZoom),
    zoomIn: command("I", "Zoom in. Shift and an arrow moves the picture.", () => zoomBy(1.5)),
    zoomOut: command("Shift+I", "Zoom out.", () => zoomBy(1 / 1.5)),
    tint: command(
      "H",
      "Hide or show the model's tint and outlines.",
      () => update({ tinted: !state.tinted }),
      () =>
        visit() &&
        (frame().heat || frame().flaws?.length || frame().flaw_tint || frame().detections?.length),
    ),
    reload: command("R", "Load the rows that a run has added since.", reload, always),
    help: command("?", "This help.", open("help"), always),
  },
  Boxes: {
    add: command(
      "B",
      "Add a box. Arrows move it, and with Shift resize it.",
      () => addBox(lens()),
      isBoxed,
    ),
    select: command("S", "Select the next box. Esc selects none.", selectNextBox, isBoxed),
    remove: command("Delete", "Delete the selected box.", deleteBox, isBoxed),
    emptyAll: command(
      "Shift+E",
      "Save all that are ticked as empty.",
      () => saveEmpty(targets()),
      () => isBoxed() && isGroup(),
    ),
    carry: command(
      "M",
      "Make a drag move the picture, or draw again.",
      () => update({ drawing: !state.drawing }),
      isBoxed,
    ),
  },
};

export const COMMANDS = Object.assign({}, ...Object.values(SECTIONS));
export const classCommand = (name) => ({ run: () => applyClass(name), applies: takesLabel });

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SAME_AS = { Backspace: "Delete", "=": "+", "Ctrl+Z": "U" };

function commandFor(key) {
  const [isShifted, step] = [key.startsWith("Shift+"), ARROWS[key.replace("Shift+", "")]];
  if (step && visit() && selectedBox()) return { run: () => nudgeBox(step, isShifted, lens()) };
  if (step && visit() && isShifted) return { run: () => pan(step) };
  if (key === "Escape") return { run: () => move({ box: null, alone: false }) };
  if (state.keys.has(key)) return classCommand(state.keys.get(key));
  return Object.values(COMMANDS).find((known) => known.key === (SAME_AS[key] ?? key));
}

export function perform({ run, applies = always }) {
  if (amending && [COMMANDS.more.run, COMMANDS.fewer.run].includes(run)) {
    amending.then(() => perform({ run, applies })); // A herd is counted in quick presses.
    return;
  }
  // What is pressed before the next group is in sight must not act on it. N always opens its
  // field, or the name's letters would be taken for commands.
  if (!applies() || (state.asking && run !== COMMANDS.name.run)) return;
  try {
    run();
  } catch (error) {
    say(error.message, true);
  }
}

function keyName(event) {
  // Some layouts need Shift for a digit, and some have no Latin letters.
  const place = /^(?:Digit|Key)(.)$/.exec(event.code)?.[1];
  const isSign = /^[-+=,.?]$/.test(event.key) && !(/\d/.test(place) && !event.shiftKey);
  const isPlain = /^[a-z0-9]$/i.test(event.key);
  const name = isPlain ? event.key.toUpperCase() : isSign ? event.key : (place ?? event.key);
  if (event.ctrlKey || event.metaKey) return event.shiftKey ? "" : `Ctrl+${name}`;
  return event.shiftKey && /^[A-Z]/.test(name) ? `Shift+${name}` : name;
}

export function onKeyDown(event) {
  if (!state.summary || state.dialog || event.altKey) return;
  if (event.target.matches("select, input")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.target.matches("button") && event.key === "Enter" && !event.shiftKey) return;
  const key = keyName(event);
  const found = commandFor(key);
  if (!found) return;
  event.preventDefault();
  if (!event.repeat || /Arrow|^[,.]$/.test(key)) perform(found);
}
