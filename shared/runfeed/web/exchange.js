// One prompt and all that answered it, across the runs that its approvals began.
import { Markdown } from "./markdown.js";
import { CopyButton, Editor, focusComposer, html, Icon, IconButton, Notice } from "./ui.js";
import { useState } from "./vendor.js";

const TOOL_ERRORS = { incomplete: "Incomplete", denied: "Denied" };
const UNKNOWN_OUTCOME = "The call gave no result. It may or may not have taken effect.";

export const isRunning = (prompt) => ["pending", "running"].includes(prompt?.run?.state);

export function Exchange({ exchange: { prompt, runs, messages }, last, approvals, busy, chat }) {
  const newest = runs.at(-1);
  const run = newest?.run;
  const live = isRunning(newest);
  const texts = messages.filter((message) => message.role === "assistant" && message.content && !message.subagentRunId);
  const copy = async () => (await Promise.all(texts.map((message) => chat.client.wholeText(message)))).join("\n\n");
  const regenerate = chat.attempt(async () => {
    const text = await chat.client.wholeText(prompt);
    // The button stays until the text is fetched and the page is drawn again, so it can be pressed twice.
    const { outbox, messages: shown } = chat.session.state;
    const asked = outbox.some((unsent) => unsent.replaces === prompt.id && !unsent.error);
    if (!asked && shown.some(({ id }) => id === prompt.id)) chat.send(text, { replaces: prompt.id });
    focusComposer();
  });
  const part = (message, index) => {
    const writing = live && index === messages.length - 1;
    if (message.role === "tool") return null;
    if (message.role === "activity") {
      return html`<details class="reasoning part" key=${message.id}>
        <summary><${Icon} name="chevron" />${message.activityType}</summary>
        <p dir="auto">${asText(message.content)}</p>
      </details>`;
    }
    // A provider may use one call id again, so a call's result is the first that follows it.
    const result = (call) => messages.find((later, at) => at > index && later.toolCallId === call.id);
    const subagent = message.subagentRunId && (message.metadata?.subagentError ? "A sub-agent, which failed" : "A sub-agent");
    return html`<div class="part ${subagent ? "subagent" : ""}" key=${message.id}>
      ${subagent && html`<p class="ending">${subagent}</p>`}
      ${
        message.role === "reasoning"
          ? html`<details class="reasoning">
              <summary><${Icon} name="chevron" />${writing ? "Thinking" : "Reasoning"}</summary>
              <p dir="auto">${message.content}</p>
            </details>`
          : message.content && html`<${Markdown} text=${message.content} live=${live} gradual=${last} />`
      }
      <${Sources} sources=${message.metadata?.sources} />
      ${message.toolCalls?.map((call) => html`<${Tool} ...${{ call, run, live, chat }} result=${result(call)} />`)}
      <${ShowAll} message=${message} chat=${chat} />
    </div>`;
  };
  return html`<article class="exchange" data-state=${run?.state}>
    ${prompt && html`<${Prompt} ...${{ prompt, last, busy, chat }} />`}
    <div class="answer">
      ${messages.map(part)} ${live && html`<div class="working" role="img" aria-label="Working"><i /><i /><i /></div>`}
      ${run?.state === "cancelled" && html`<p class="ending"><${Icon} name="stop" />Stopped</p>`}
      ${
        run?.state === "failed" &&
        html`<${Notice}
          ><span>${run.error?.message} <code>${run.error?.code}</code></span><//
        >`
      }
      ${approvals.length > 0 && html`<${Approvals} key=${newest?.id} ...${{ approvals, messages, chat }} />`}
      ${
        !live &&
        html`<div class="actions ${last ? "" : "quiet"}">
          ${texts.length > 0 && html`<${CopyButton} label="Copy answer" text=${copy} />`}
          ${last && prompt && !busy && html`<${IconButton} icon="redo" label="Regenerate" onClick=${regenerate} />`}
          ${runs.map(({ id }) => html`<${IconButton} icon="events" label="Show this run's events" onClick=${() => chat.inspect(id)} />`)}
        </div>`
      }
    </div>
  </article>`;
}

function Prompt({ prompt, last, busy, chat }) {
  const [draft, setDraft] = useState(null);
  const edit = chat.attempt(async () => setDraft(await chat.client.wholeText(prompt)));
  const close = () => {
    setDraft(null);
    focusComposer();
  };
  const save = (text) => {
    chat.send(text, { replaces: prompt.id });
    close();
  };
  const hint = last ? "This replaces the answer." : "This replaces everything after it.";
  if (draft !== null) {
    return html`<${Editor}
      text=${draft}
      label="Edited prompt"
      action="Send"
      hint=${hint}
      onSave=${save}
      onCancel=${close}
    />`;
  }
  return html`<div class="prompt">
    <div class="actions quiet">${!busy && html`<${IconButton} icon="edit" label="Edit prompt" onClick=${edit} />`}</div>
    <div class="bubble">
      <p dir="auto">${prompt.content}</p>
      <${ShowAll} message=${prompt} chat=${chat} />
    </div>
  </div>`;
}

/** Numbered as the text's "[1]" marks expect. Only a web address becomes a link. */
function Sources({ sources }) {
  if (!Array.isArray(sources) || !sources.length) return null;
  const item = (source) => {
    const label = String(source?.title || source?.url || "");
    return /^https?:\/\//i.test(source?.url)
      ? html`<a href=${source.url} title=${source.url} target="_blank" rel="noopener noreferrer">${label}</a>`
      : label;
  };
  return html`<ol class="sources" aria-label="Sources">
    ${sources.map((source) => html`<li dir="auto">${item(source)}</li>`)}
  </ol>`;
}

function ShowAll({ message, chat }) {
  if (!message?.truncated) return null;
  if (isRunning(message)) return "…";
  const expand = chat.attempt(() => chat.session.expand(message));
  return html`<button type="button" class="link" onClick=${expand}>Cut short. Show all</button>`;
}

function Tool({ call, result, run, live, chat }) {
  const [open, setOpen] = useState(false);
  let state = live ? "Running" : "Incomplete";
  if (run?.state === "interrupted") state = "Needs approval";
  if (result) state = result.error ? (TOOL_ERRORS[result.error] ?? "Failed") : "Done";
  const output = state === "Incomplete" ? UNKNOWN_OUTCOME : result?.content || result?.error;
  const mark =
    state === "Running" ? html`<i class="spinner" />` : html`<${Icon} name=${state === "Done" ? "check" : "alert"} />`;
  return html`<details class="tool" data-state=${state} onToggle=${(event) => setOpen(event.target.open)}>
    <summary>
      <${Icon} name="chevron" /><b>${call.function.name}</b>
      <span class="preview">${call.function.arguments.slice(0, 120)}</span>
      <span class="state">${mark}${state}</span>
    </summary>
    ${
      open &&
      html`<h4>Input</h4>
        <pre tabindex="0">${readable(call.function.arguments || "{}")}</pre>
        ${
          output &&
          html`<h4>Result</h4>
            <pre tabindex="0" class="result">${asText(output)}</pre>`
        }
        <${ShowAll} message=${result} chat=${chat} />`
    }
  </details>`;
}

/** The server takes all the decisions in one request, so they are sent when the last is made. */
function Approvals({ approvals, messages, chat }) {
  const [decided, setDecided] = useState({});
  const decide = (id, approved) => {
    const next = { ...decided, [id]: approved };
    setDecided(next);
    if (!approvals.every((approval) => Object.hasOwn(next, approval.id))) return;
    chat.session.answer(next);
    focusComposer();
  };
  return approvals.map(({ id, toolCallId, message }) => {
    const owner = messages.findLast(({ toolCalls }) => toolCalls?.some((call) => call.id === toolCallId));
    const call = owner?.toolCalls.find((call) => call.id === toolCallId)?.function;
    return html`<section class="approval" aria-label="Approval">
      <p dir="auto">${message || `Allow ${call?.name ?? "this"}?`}</p>
      ${call && html`<pre tabindex="0">${call.name} ${readable(call.arguments)}</pre>`}
      <div class="row">
        <span class="hint">${owner?.truncated && "The input is cut short. Show all of it to approve."}</span>
        <button type="button" aria-pressed=${decided[id] === false} onClick=${() => decide(id, false)}>Deny</button>
        <button
          type="button"
          class="primary"
          aria-pressed=${decided[id] === true}
          disabled=${owner?.truncated}
          onClick=${() => decide(id, true)}
        >
          Approve
        </button>
      </div>
    </section>`;
  });
}

const asText = (content) => (typeof content === "string" ? content : JSON.stringify(content, null, 2));

/** Indents JSON, unless parsing it could round a number: what is approved must be what runs. */
function readable(json) {
  try {
    return /[\d.]{16}|\de[+-]?\d{3}/i.test(json) ? json : asText(JSON.parse(json));
  } catch {
    return json;
  }
}
