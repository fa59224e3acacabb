import { ask, showUnsaved } from "../moving.js";
import { post } from "../server.js";
import { state } from "../state.js";
import { count } from "../words.js";
import { Component, Dialog, html } from "./basics.js";

const KINDS = [
  ["events", "Table of visits", "A line for each visit, with its species and count."],
  ["camtrapr", "camtrapR record table", "Records for analysis in R."],
  ["csv", "Table of frames", "A line for each frame."],
  ["training", "Training data", "Your labels and their pictures, for the next build."],
];

export function Unsaved() {
  const { size } = state.work.drafts;
  if (!size) return null;
  return html`
    <div class="row unsaved">
      <strong class="urgent">Not saved, so in no export: your edits of ${count(size, "tile")}.</strong>
      <button type="button" onClick=${showUnsaved}>Show what is not saved</button>
    </div>
  `;
}

export class Exporting extends Component {
  state = { done: null };

  write(kind) {
    this.setState({ done: null });
    ask(async () => this.setState({ done: { kind, ...(await post("export", { kind })) } }));
  }

  render(_, { done }) {
    const line = ([kind, name, text]) => html`
      <tr>
        <td>
          <button type="button" disabled=${state.asking} onClick=${() => this.write(kind)}>
            ${name}
          </button>
        </td>
        <td>${text}</td>
      </tr>
    `;
    return html`
      <${Dialog} id="exporting" title="Export">
        <p>Each export is a new file beside the results. It holds all your saved labels.</p>
        <${Unsaved} />
        <table><tbody>${KINDS.map(line)}</tbody></table>
        ${state.asking && html`<p>Writing…</p>`}
        ${done?.files.map((file) => html`<p class="written">Wrote <code>${file}</code></p>`)}
        ${done?.warnings.map((warning) => html`<p class="message problem">${warning}</p>`)}
        ${
          done?.kind === "training" &&
          html`<p>Give it to <code>ood-edge build</code>, after any other data that you have.</p>`
        }
        <p class="quiet"><code>ood-edge convert</code> has more formats and options.</p>
      <//>
    `;
  }
}
