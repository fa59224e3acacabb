import { SECTIONS } from "../commands.js";
import { Dialog, Key, html } from "./basics.js";

export function Help() {
  const line = ({ key, help }) => html`<dt><${Key} name=${key} /></dt><dd>${help}</dd>`;
  const section = ([title, commands]) => html`
    <section><h3>${title}</h3><dl>${Object.values(commands).map(line)}</dl></section>
  `;
  return html`
    <${Dialog} id="helping" title="Help">
      <ol>
        <li>Each tile is a visit, a part or a frame. Those in a group look alike to the model.</li>
        <li>Untick any that does not belong. Set a count or a second species if you need one.</li>
        <li>
          Choose a class, by its button or its number. It goes to every tile with a blue edge, and
          to all the frames behind it. It is saved at once.
        </li>
      </ol>
      <p>
        A frame marked “none found” counts for its visit, but is not used for training until
        it has a label of its own. Give it one with “This frame only”, or choose “Frames” at the
        top to label many.
      </p>
      <p>
        Zoom with the wheel or two fingers, and drag to move the picture.
        On a detector's frame, drag to draw a box, drag a corner to resize one, and drag a
        selected box to move it. Tab reaches the filters and menus, and Esc leaves them.
      </p>
      <div id="keys">${Object.entries(SECTIONS).map(section)}</div>
    <//>
  `;
}
