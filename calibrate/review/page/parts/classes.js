// Finding, renaming and merging people's labels, and choosing the classes' keys.

import { CLASS_KEYS, giveKey, keyOf } from "../classkeys.js";
import { rename } from "../labelling.js";
import { browse } from "../moving.js";
import { WAITING, state } from "../state.js";
import { distinct, number } from "../words.js";
import { Button, Component, Dialog, html } from "./basics.js";
import { NameField } from "./naming.js";

const find = (species) => browse({ ...WAITING, status: "labelled", species });

function KeyChoice({ name }) {
  return html`
    <select
      aria-label=${`Key of ${name}`}
      value=${keyOf(name) ?? ""}
      onChange=${(event) => giveKey(name, event.target.value)}
    >
      <option value="" disabled>None</option>
      ${CLASS_KEYS.map((key) => html`<option>${key}</option>`)}
    </select>
  `;
}

export class Classes extends Component {
  state = { renaming: null };

  render(_, { renaming }) {
    const { classes, by_people } = state.summary;
    const frames = new Map(by_people);
    const names = distinct([...classes, ...frames.keys()]).sort((a, b) => a.localeCompare(b));
    const line = (name) => html`
      <tr key=${name}>
        <th dir="auto">${name}</th>
        <td>${classes.includes(name) && html`<${KeyChoice} name=${name} />`}</td>
        <td>${number(frames.get(name) ?? 0)}</td>
        <td>
          ${
            frames.has(name) &&
            html`
            <div class="row">
              <button type="button" onClick=${() => find(name)}>Show</button>
              <button type="button" onClick=${() => this.setState({ renaming: name })}>
                Rename or merge
              </button>
            </div>
          `
          }
        </td>
      </tr>
    `;
    const onName = (name) => {
      this.setState({ renaming: null });
      rename(renaming, name);
    };
    const renamer = () => html`
      <p>Give every label that says <strong dir="auto">${renaming}</strong> another name.</p>
      <${NameField}
        classes=${names.filter((name) => name !== renaming)}
        former=${renaming}
        verb="Merge into "
        onName=${onName}
      />
      <div class="row">
        <button type="button" onClick=${() => this.setState({ renaming: null })}>Back</button>
      </div>
    `;
    const table = () => html`
      <table>
        <thead>
          <tr><th>Class</th><th>Key</th><th>Frames you labelled</th><td /></tr>
        </thead>
        <tbody>${names.map(line)}</tbody>
      </table>
      <p class="quiet">Renaming changes your labels. The model's own answers keep their names.</p>
      <div class="row"><${Button} does="undo" id="undo-here" bare>Undo<//></div>
    `;
    return html`<${Dialog} id="class-list" title="Classes">${renaming ? renamer() : table()}<//>`;
  }
}
