// The classes, and the other buttons that save.

import { hasOnlyDoubts } from "../boxes.js";
import { CLASS_KEYS } from "../classkeys.js";
import { classCommand } from "../commands.js";
import { shownLabel } from "../labelling.js";
import { frame, noun, state, targets, visit } from "../state.js";
import { count } from "../words.js";
import { Button, Message, html } from "./basics.js";

/** What choosing a class would do now. */
function effect() {
  if (state.work.alone) return "Label this frame:";
  if (!visit().boxed) return `Label ${count(targets().length, noun())}:`;
  if (state.work.box !== null) return "Name this box:";
  return `Name dashed boxes in ${count(targets().filter(hasOnlyDoubts).length, "frame")}:`;
}

const Saving = (given) => html`<${Button} data-saves="yes" ...${given} />`;

function ClassButtons() {
  const button = (key) => {
    const name = state.keys.get(key);
    const text = name === visit().good ? `${name} (this part only)` : name;
    return html`<${Saving} key=${key} does=${{ key, ...classCommand(name) }}>${text}<//>`;
  };
  return html`
    <div class="row" id="classes">
      <strong id="effect">${effect()}</strong>
      ${CLASS_KEYS.filter((key) => state.keys.has(key)).map(button)}
      <${Button} does="name">${state.keys.size ? "Other class…" : "Name a class…"}<//>
      ${!visit().boxed && html`<${Saving} does="empty">Empty<//>`}
    </div>
  `;
}

function Answers() {
  const { boxed, answer } = visit();
  const saving = boxed
    ? "Save boxes"
    : `${answer?.label ? "Save" : "This one is"} ${shownLabel(visit())}`;
  return html`
    <${Saving} does="unsure">Cannot tell<//>
    <${Saving} does="saveAll">${boxed ? "Save all ticked" : "All ticked as shown"}<//>
    ${boxed && html`<${Saving} does="empty">Empty<//>`}
    <${Saving} does="emptyAll">All ticked are empty<//>
    <${Saving} does="save">${saving}<//>
  `;
}

export function Footer() {
  const takesLabel = visit() && !frame().error;
  return html`
    <footer>
      <div class="row">
        <${Button} does="back">Previous group<//>
        <${Button} does="onward">Next group<//>
        <${Button} does="undo">Undo<//>
        ${takesLabel && html`<${Answers} />`}
        <${Message} id="message" />
      </div>
      ${takesLabel && html`<${ClassButtons} />`}
    </footer>
  `;
}
