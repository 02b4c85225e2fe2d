// The scrolling history. It draws the newest exchanges, and more as the reader scrolls up.
import { Exchange } from "./exchange.js";
import { isPrompt } from "./runfeed.js";
import { html, IconButton } from "./ui.js";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./vendor.js";

const STEP = { exchanges: 8, chars: 24_000 };
const NEAR_TOP = 600;
const NEAR_BOTTOM = 40;

export function Conversation({ state, busy, chat }) {
  const exchanges = useMemo(() => group(state.messages), [state.messages]);
  const scroller = useRef();
  const view = useRef({ first: null, pinned: true, top: 0, fromBottom: null }).current;
  const [older, setOlder] = useState({ status: "idle" });
  const [away, setAway] = useState(false);

  let from = locate(exchanges, view.first);
  if (from < 0) from = stepBack(exchanges, exchanges.length);
  view.first = exchanges[from]?.key ?? null;
  const more = from > 0 || state.hasOlder;

  const showOlder = async () => {
    if (!more || older.status === "loading") return;
    setOlder({ status: "loading" });
    try {
      if (from <= 1) await chat.session.loadOlder();
      const all = group(chat.session.state.messages);
      const at = locate(all, view.first);
      view.first = all[stepBack(all, Math.max(at, 1))].key;
      view.fromBottom = scroller.current.scrollHeight - scroller.current.scrollTop;
      setOlder({ status: "idle" });
    } catch {
      setOlder({ status: "failed" });
    }
  };
  const toBottom = () => {
    view.pinned = true;
    scroller.current.scrollTop = scroller.current.scrollHeight;
    view.top = scroller.current.scrollTop;
    setAway(false);
  };
  const fill = () => {
    if (!more || older.status !== "idle" || !scroller.current) return;
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    if ((view.pinned ? scrollHeight - clientHeight : scrollTop) < NEAR_TOP) showOlder();
  };
  const onScroll = ({ target: { scrollTop, scrollHeight, clientHeight } }) => {
    view.pinned = scrollHeight - scrollTop - clientHeight < NEAR_BOTTOM || (view.pinned && scrollTop >= view.top);
    view.top = scrollTop;
    setAway(!view.pinned);
    fill();
  };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => view.pinned && toBottom());
    observer.observe(scroller.current);
    observer.observe(scroller.current.firstElementChild);
    chat.toBottom = toBottom;
    return () => {
      observer.disconnect();
      chat.toBottom = null;
    };
  }, []);
  useLayoutEffect(() => {
    if (view.fromBottom !== null) scroller.current.scrollTop = scroller.current.scrollHeight - view.fromBottom;
    view.fromBottom = null;
  }, [older]);
  useEffect(() => void fill(), [older, more]);

  const answering = state.outbox.some((unsent) => unsent.resume && !unsent.error);
  const entry = (exchange) => {
    const last = exchange === exchanges.at(-1);
    const approvals = last && !answering ? state.approvals : NONE;
    return html`<${Remembered} key=${exchange.key} ...${{ exchange, last, approvals, busy, chat }} />`;
  };
  const labels = { idle: "Show older messages", loading: "Loading…", failed: "Older messages did not load. Try again" };
  return html`<div class="conversation">
    <div class="scroller" ref=${scroller} onScroll=${onScroll} role="region" aria-label="Conversation" tabindex="0">
      <div class="column">
        ${more && html`<button type="button" class="link older" onClick=${showOlder}>${labels[older.status]}</button>`}
        ${exchanges.slice(from).map(entry)}
      </div>
    </div>
    ${away && html`<${IconButton} icon="down" kind="latest" label="Go to the latest" onClick=${toBottom} />`}
  </div>`;
}

const NONE = [];

/** An exchange is drawn again only when one of its own messages has changed. */
function Remembered(props) {
  const { runs, messages } = props.exchange;
  const inputs = [...runs, ...messages, props.last, props.approvals, props.busy];
  const kept = useRef({ inputs: [] }).current;
  if (inputs.length !== kept.inputs.length || inputs.some((input, at) => input !== kept.inputs[at])) {
    Object.assign(kept, { inputs, node: html`<${Exchange} ...${props} />` });
  }
  return kept.node;
}

/** A page can begin in the middle of a turn, so the first exchange may lack its prompt. */
function group(messages) {
  const exchanges = [];
  for (const message of messages) {
    const opens = isPrompt(message) && (message.content || !message.run.resume);
    if (opens || !exchanges.length)
      exchanges.push({ key: message.id, prompt: opens ? message : null, runs: [], messages: [] });
    exchanges.at(-1)[isPrompt(message) ? "runs" : "messages"].push(message);
  }
  return exchanges;
}

const locate = (exchanges, messageId) =>
  exchanges.findIndex(({ runs, messages }) => [...runs, ...messages].some(({ id }) => id === messageId));

function stepBack(exchanges, from) {
  const limit = Math.max(from - STEP.exchanges, 0);
  for (let chars = 0; from > limit && chars < STEP.chars;) {
    const { runs, messages } = exchanges[--from];
    for (const { role, content } of [...runs, ...messages]) if (role !== "tool") chars += content?.length ?? 0;
  }
  return from;
}
