// A run's numbered events, with its attempts and the connections that carried them.
import { isPrompt } from "./runfeed.js";
import { html, IconButton, Notice } from "./ui.js";
import { useEffect, useLayoutEffect, useRef, useState } from "./vendor.js";

const ROWS = 150;

export function Inspector({ state, runId, dev, chat, onClose }) {
  const { session, client, attempt } = chat;
  const run = state.messages.findLast((message) => isPrompt(message) && (!runId || message.id === runId));
  const received = run && session.log(run.id);
  const [stored, setStored] = useState({});
  const [rows, setRows] = useState(ROWS);
  const [killed, setKilled] = useState(null);
  const list = useRef();
  const pinned = useRef(true);

  useEffect(() => {
    if (!run || received) return;
    const reading = new AbortController();
    const keep = (outcome) => reading.signal.aborted || setStored({ id: run.id, ...outcome });
    session.replay(run.id, reading.signal).then(
      (log) => keep({ log }),
      (error) => keep({ error }),
    );
    return () => reading.abort();
  }, [run?.id, !received]);
  const { log = [], error } = received ? { log: received } : stored.id === run?.id ? stored : {};
  useLayoutEffect(() => {
    if (pinned.current) list.current.scrollTop = list.current.scrollHeight;
  }, [log.length]);

  const active = Boolean(run) && run.id === state.activeRun?.id;
  const kill = attempt(async () => {
    await client.request(`/dev/sessions/${state.id}/runs/${run.id}/kill`, { method: "POST" });
    setKilled(`${run.id}/${attempts}`);
  });
  const onScroll = ({ target }) => (pinned.current = target.scrollHeight - target.scrollTop - target.clientHeight < 40);
  const attempts = log.findLast(isTakeover)?.event.value.attempt ?? 1;
  const row = (entry) => {
    const before = log[entry.seq - 2];
    return html`<li key=${entry.seq}>
      ${before && before.connection !== entry.connection && html`<p class="mark">Reconnected after event ${before.seq}</p>`}
      ${isTakeover(entry) && html`<p class="mark">Attempt ${entry.event.value.attempt}: another worker took over</p>`}
      <span class="seq">${entry.seq}</span><b>${entry.event.type}</b><span class="detail">${detail(entry.event)}</span>
    </li>`;
  };
  return html`<aside class="inspector" aria-label="Run events" onKeyDown=${({ key }) => key === "Escape" && onClose()}>
    <header class="bar">
      <h2>Run events</h2>
      <${IconButton} icon="close" label="Close events" onClick=${onClose} />
    </header>
    ${
      run
        ? html`<dl>
            <div>
              <dt>State</dt>
              <dd>${run.run.state}</dd>
            </div>
            <div>
              <dt>Attempt</dt>
              <dd>${attempts}</dd>
            </div>
            <div>
              <dt>Events</dt>
              <dd>${log.length}</dd>
            </div>
          </dl>`
        : html`<p class="hint">Send a message, and its run's events appear here as they are stored.</p>`
    }
    ${error && html`<${Notice}>The events did not load. ${error.message}<//>`}
    <div class="log" ref=${list} onScroll=${onScroll} tabindex="0" role="region" aria-label="Event log">
      ${log.length > rows && html`<button type="button" class="link" onClick=${() => setRows(rows + ROWS)}>Show earlier events</button>`}
      <ol>
        ${log.slice(-rows).map(row)}
      </ol>
    </div>
    ${
      dev &&
      html`<footer>
        ${
          active && killed === `${run.id}/${attempts}`
            ? html`<${Notice}>The worker is dead. Another takes over when its lease runs out.<//>`
            : html`<p class="hint">Break a run while it answers, and watch it carry on from the next number.</p>`
        }
        <div class="row">
          <button type="button" disabled=${!active} onClick=${() => session.disconnect()}>Drop connection</button>
          <button type="button" disabled=${!active} onClick=${kill}>Kill worker</button>
        </div>
      </footer>`
    }
  </aside>`;
}

const isTakeover = ({ event }) => event.type === "CUSTOM" && event.name === "runfeed.resumed";

function detail({ delta, toolCallName, stepName, name, code, content, outcome }) {
  return String(delta ?? toolCallName ?? stepName ?? name ?? code ?? content ?? outcome?.type ?? "").slice(0, 80);
}
