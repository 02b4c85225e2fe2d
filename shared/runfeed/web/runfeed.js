// The runfeed client: one store for each session, kept in step with the server. It has no dependencies.

/**
 * @typedef {{truncated?: boolean, url?: string}} Cut Set on a value whose text is cut short; `url` gives the whole.
 * @typedef {{id: string, type: "function", function: {name: string, arguments: string}}} ToolCall
 * @typedef {{code: string, message: string}} Failure
 * @typedef {{state: string, error?: Failure, [key: string]: unknown}} RunFacts On the prompt that a run began with.
 * @typedef {Cut & {id: string, role: string, content?: string, toolCalls?: ToolCall[], toolCallId?: string,
 *   error?: string, activityType?: string, subagentRunId?: string, run?: RunFacts,
 *   metadata?: {state?: string, error?: Failure, [key: string]: unknown}}} Message An activity's content is an object.
 * @typedef {Cut & {id: string, text: string}} Prompt
 * @typedef {Prompt & {held: boolean}} QueueItem
 * @typedef {{id: string, reason: string, toolCallId?: string, message?: string}} Approval
 * @typedef {{type: string, [key: string]: any}} RunEvent An AG-UI event.
 * @typedef {{seq: number, event: RunEvent, connection: number}} LogEntry
 * @typedef {{version: number, activeRun: Prompt | null, queue: QueueItem[], approvals: Approval[]}} Head
 * @typedef {{id: string, text?: string, held?: boolean, before?: string | null, removed?: boolean}} QueueChange
 * @typedef {{id: string, result: "applied" | "conflict" | "gone" | "full", state: string}} QueueResult
 * @typedef {{id: string, title: string, updatedAt: string | number}} SessionSummary
 *
 * @typedef {object} SendOptions
 * @property {string} [id]
 * @property {"queue" | "reject" | "preempt" | "steer"} [ifBusy]
 * @property {Record<string, unknown>} [metadata]
 * @property {string} [replaces]
 * @property {{interruptId: string, status: string, payload: {approved: boolean, reason?: string}}[]} [resume]
 *
 * @typedef {SendOptions & {id: string, text: string, at: number, withdraw?: boolean, error?: Failure}} Unsent
 *
 * @typedef {object} View
 * @property {string} id
 * @property {"loading" | "ready" | "deleted"} status
 * @property {RunfeedError | null} error Why the store is behind, until it has caught up again.
 * @property {Message[]} messages The history that is loaded, then the turn under way.
 * @property {boolean} hasOlder
 * @property {Unsent[]} outbox Prompts that the server does not show yet. One with an `error` was refused.
 * @typedef {Head & View} SessionState
 *
 * @typedef {object} Options
 * @property {string | URL} [baseUrl] The API's address, with any stage. By default, the folder of the page.
 * @property {(need: {refresh: boolean}) => string | null | Promise<string | null>} [token] Asked before each request.
 * @property {string} [user] Keeps apart the outboxes of people who share a browser.
 * @property {Storage | null} [storage] Where the outbox lives: `localStorage` by default, memory if null.
 */

const REQUEST_MS = 30_000;
const SILENCE_MS = 40_000; // The server writes at least every 15 s, so this much silence is a dead connection.
const RECONNECT_MS = 300; // A buffered stream closes at once, and must not be asked in a tight loop.
const RECOVER_MS = 2000;
const ENDINGS = { success: "succeeded", cancelled: "cancelled", interrupt: "interrupted" };

export class RunfeedError extends Error {
  /** @param {string} code @param {string} message @param {number} [status] 0 when nothing was answered. */
  constructor(code, message, status = 0, retryAfterMs = 0) {
    super(message);
    this.name = "RunfeedError";
    this.code = code;
    this.status = status;
    this.retryAfterMs = retryAfterMs;
    /** Whether the same request may succeed later. */
    this.transient = [0, 401, 408, 429].includes(status) || status >= 500;
  }
}

export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export class Runfeed {
  #base;
  #token;
  #outbox;
  /** @type {Map<string, Session>} */
  #sessions = new Map();

  /** @param {Options} [options] */
  constructor({ baseUrl = new URL(".", location.href), token, user = "", storage = browserStorage() } = {}) {
    this.#base = new URL(baseUrl, globalThis.location?.href).href.replace(/\/*$/, "");
    this.#token = token;
    this.#outbox = new Outbox(storage, `runfeed ${this.#base} ${encodeURIComponent(user)} `);
    const wake = () => this.#sessions.forEach((session) => session.wake());
    for (const name of ["online", "offline", "visibilitychange"]) globalThis.addEventListener?.(name, wake);
    globalThis.addEventListener?.("storage", ({ key }) => {
      const id = this.#outbox.sessionOf(key);
      if (id) this.session(id).wake();
    });
    for (const id of this.#outbox.sessions()) this.session(id).wake();
  }

  /** The store of a session. Without an id, that of a new one. @param {string} [id] */
  session(id) {
    const key = id ?? newId();
    const session = this.#sessions.get(key) ?? new Session(this, this.#outbox, key, id === undefined);
    this.#sessions.set(key, session);
    return session;
  }

  /** @param {string | null} [cursor] @returns {Promise<{sessions: SessionSummary[], nextCursor: string | null}>} */
  sessions(cursor) {
    return this.json(`/v1/sessions${cursor ? `?cursor=${encodeURIComponent(cursor)}` : ""}`);
  }

  /** The whole text of a prompt, queue item or message. @param {Cut & {text?: string, content?: string}} value */
  async wholeText(value) {
    if (!value.truncated) return value.text ?? value.content ?? "";
    return (await this.request(String(value.url))).text().catch(unreachable);
  }

  /** @param {string} path @param {string} [method] @param {unknown} [body] @returns {Promise<any>} */
  async json(path, method = "GET", body = undefined) {
    const init = body ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : {};
    return (await this.request(path, { method, ...init })).json().catch(unreachable);
  }

  /** One request, repeated once with a fresh token after a 401. @param {string} path @param {RequestInit} [init] */
  async request(path, init = {}) {
    const ask = async (/** @type {boolean} */ refresh) => {
      const token = await this.#token?.({ refresh });
      const headers = { ...init.headers, ...(token && { Authorization: `Bearer ${token}` }) };
      return fetch(this.#base + path, { cache: "no-store", signal: AbortSignal.timeout(REQUEST_MS), ...init, headers });
    };
    let response = await ask(false).catch(unreachable);
    if (response.status === 401 && this.#token) response = await ask(true).catch(unreachable);
    if (response.ok || response.status === 304) return response;
    const problem = await response.json().catch(() => null);
    const detail = problem?.detail ?? `The server answered ${response.status}.`;
    const retryAfterMs = 1000 * Number(response.headers.get("Retry-After")) || 0;
    throw new RunfeedError(problem?.code ?? "http_error", detail, response.status, retryAfterMs);
  }
}

export class Session {
  #client;
  #outbox;
  #path;
  #unborn;
  /** @type {Set<(state: SessionState) => void>} */
  #listeners = new Set();
  /** @type {SessionState} */
  #state;
  /** @type {Message[]} */
  #history = [];
  /** @type {string | null} */
  #olderCursor = null;
  #loaded = { version: -1, etag: "" };
  /** Runs seen active and not yet seen in the history. @type {Map<string, Turn>} */
  #turns = new Map();
  /** @type {Turn | undefined} */
  #lastTurn;
  /** Prompts that the server has taken, shown until a later read includes them. @type {Map<string, Unsent>} */
  #accepted = new Map();
  /** @type {Unsent[]} */
  #unsent = [];
  /** @type {AbortController | undefined} */
  #stream;
  /** @type {{read?: RunfeedError, send?: RunfeedError}} */
  #trouble = {};
  #connections = 0;
  #recoveredAt = -Infinity;
  #reconnectAt = 0; // a server that is short of streams asks for a longer wait
  #alarm = new Alarm();
  #watching = false;
  #sending = false;

  /** Use `Runfeed.session`. @param {Runfeed} client @param {any} outbox @param {string} id @param {boolean} isNew */
  constructor(client, outbox, id, isNew) {
    this.id = id;
    this.#client = client;
    this.#outbox = /** @type {Outbox} */ (outbox);
    this.#path = `/v1/sessions/${encodeURIComponent(id)}`;
    this.#unborn = isNew;
    const head = { version: -1, activeRun: null, queue: [], approvals: [] };
    const status = isNew ? "ready" : "loading";
    this.#state = { id, ...head, status, error: null, messages: [], hasOlder: false, outbox: [] };
  }

  /** A new object after each change. */
  get state() {
    return this.#state;
  }

  /** The store follows the server only while it has a listener. @param {(state: SessionState) => void} listener */
  subscribe(listener) {
    this.#listeners.add(listener);
    this.wake();
    return () => {
      this.#listeners.delete(listener);
      if (!this.#wanted) this.wake();
    };
  }

  /** Puts a prompt in the outbox, and gives its run's id. @param {string} text @param {SendOptions} [options] */
  send(text, options = {}) {
    const id = options.id ?? newId();
    const at = Math.max(Date.now(), ...this.#outbox.read(this.id).map((unsent) => unsent.at + 1));
    this.#outbox.put(this.id, { ...options, id, text, at });
    this.wake();
    return id;
  }

  /**
   * Answers every pending approval; one that is not named is denied. The model is told the reasons for denials.
   * @param {Record<string, boolean>} approved @param {Record<string, string>} [reasons]
   */
  answer(approved, reasons = {}) {
    const resume = this.#state.approvals.map(({ id }) => ({
      interruptId: id,
      status: "resolved",
      payload: { approved: approved[id] === true, ...(Object.hasOwn(reasons, id) && { reason: reasons[id] }) },
    }));
    return this.send("", { resume });
  }

  /** Sends a refused prompt again. @param {Unsent} unsent */
  retry({ text, at, error, ...options }) {
    this.send(text, options);
  }

  /** Takes a prompt back. It may be on its way from any tab, so the server is told too. @param {Unsent} unsent */
  discard(unsent) {
    if (!unsent.error) this.#outbox.put(this.id, { id: unsent.id, text: "", at: 0, withdraw: true });
    this.#outbox.remove(this.id, unsent);
    this.wake();
  }

  /** Asks the active run to stop, which holds the queue. Its terminal event confirms it. */
  async stop() {
    const run = this.#state.activeRun;
    if (run) await this.#client.json(`${this.#run(run.id)}/cancel`, "POST");
  }

  /**
   * @param {QueueChange[]} items
   * @param {number} [baseVersion] The version that the user saw on beginning the change.
   * @returns {Promise<QueueResult[]>}
   */
  async changeQueue(items, baseVersion = this.#state.version) {
    const { results } = await this.#client.json(`${this.#path}/queue`, "PATCH", { baseVersion, items });
    await this.#refresh();
    this.wake();
    return results;
  }

  /** Runs a waiting prompt in place of the active run. The rest of the queue stays as it was. @param {string} id */
  async sendNow(id) {
    const { queue, activeRun } = this.#state;
    if (activeRun?.id === id) return [];
    await this.stop();
    await this.#refresh();
    const others = queue.filter((item) => item.id !== id);
    const released = others.filter((item) => !item.held).map((item) => ({ id: item.id, held: false }));
    return this.changeQueue([{ id, held: false, before: others[0]?.id ?? null }, ...released]);
  }

  async loadOlder() {
    const cursor = this.#olderCursor;
    if (!cursor) return;
    const { messages, page } = await this.#client.json(`${this.#path}/messages?before=${encodeURIComponent(cursor)}`);
    if (cursor !== this.#olderCursor) return;
    this.#history = [...messages, ...this.#history];
    this.#olderCursor = page.hasOlder ? page.olderCursor : null;
    this.#publish();
  }

  /** Swaps a message that is cut short for the whole of it. @param {Message} message */
  async expand(message) {
    const whole = await this.#client.json(`${message.url}?format=json`);
    this.#history = this.#history.map((held) => (held.url === message.url ? uncut(held, whole) : held));
    this.#publish();
  }

  /** The events received so far of the active or latest run. @param {string} runId @returns {LogEntry[] | undefined} */
  log(runId) {
    const last = this.#lastTurn;
    return (this.#turns.get(runId) ?? (last?.prompt.id === runId && last.ending ? last : undefined))?.log;
  }

  /** Reads a run's events to its end. @param {string} runId @param {AbortSignal} [signal] */
  async replay(runId, signal) {
    const turn = new Turn({ id: runId, text: "" }, 0);
    for (let connection = 1; !turn.ending; connection++) {
      if (connection > 1) await new Alarm().wait(RECONNECT_MS);
      const response = await this.#client.request(`${this.#run(runId)}/events?after=${turn.log.length}`, { signal });
      for await (const frames of readFrames(response)) {
        for (const { id, data } of frames) if (data) turn.apply(Number(id), JSON.parse(data), 0);
      }
    }
    return turn.log;
  }

  async delete() {
    await this.#client.request(this.#path, { method: "DELETE" });
    this.#forget();
  }

  /** Drops the stream, as a bad network would. The store then resumes from its cursor. */
  disconnect() {
    this.#stream?.abort(new Error("dropped"));
  }

  /** Looks at the outbox and the server now, instead of after the current wait. */
  wake() {
    if (!this.#wanted || globalThis.navigator?.onLine === false) this.#stream?.abort();
    this.#unsent = this.#outbox.read(this.id);
    this.#publish();
    this.#alarm.ring();
    void this.#send();
    void this.#watch();
  }

  get #wanted() {
    return this.#listeners.size > 0 && !globalThis.document?.hidden && this.#state.status !== "deleted";
  }

  /** @param {string} id */
  #run(id) {
    return `${this.#path}/runs/${encodeURIComponent(id)}`;
  }

  /** One request at a time, oldest first, so prompts keep their order even when several tabs send them. */
  async #send() {
    if (this.#sending) return;
    this.#sending = true;
    for (let failures = 0, next; (next = this.#outbox.read(this.id).find((unsent) => !unsent.error));) {
      const { at, withdraw, ...request } = next;
      try {
        if (withdraw) await this.#client.json(`${this.#run(next.id)}/cancel`, "POST");
        else await this.#client.json(`${this.#path}/runs`, "POST", request);
        if (!withdraw) this.#accepted.set(next.id, next);
        this.#outbox.remove(this.id, next);
        this.#unborn = false;
        failures = 0;
      } catch (caught) {
        const error = asError(caught);
        if (error.transient) {
          this.#report({ send: error });
          await this.#alarm.wait(backoff(failures++, error));
          continue;
        }
        if (withdraw || error.code === "no_approval") this.#outbox.remove(this.id, next);
        else this.#outbox.refuse(this.id, next, { code: error.code, message: error.message });
      }
      this.#report({ send: undefined });
      this.wake();
    }
    this.#report({ send: undefined });
    this.#sending = false;
  }

  async #watch() {
    if (this.#watching) return;
    this.#watching = true;
    for (let failures = 0, idle = 0; this.#wanted && !this.#unborn;) {
      const rings = this.#alarm.rings;
      let pause;
      try {
        await this.#refresh();
        const began = performance.now();
        if (this.#state.activeRun && this.#wanted) {
          await this.#follow();
          idle = 0;
          pause = Math.max(began + RECONNECT_MS, this.#reconnectAt) - performance.now();
        } else {
          this.#report({ read: undefined });
          pause = Math.min(2000 * 1.3 ** idle++, 15_000);
        }
        failures = 0;
      } catch (caught) {
        if (!this.#wanted) break;
        const error = asError(caught);
        if (error.code === "session_deleted") this.#forget();
        else this.#report({ read: error });
        pause = backoff(failures++, error);
      }
      if (rings === this.#alarm.rings && this.#wanted) await this.#alarm.wait(pause);
    }
    this.#watching = false;
  }

  /** Reads the session stream until it closes. A close says nothing about the run: the caller looks again. */
  async #follow() {
    const active = this.#turns.get(this.#state.activeRun?.id ?? "");
    const after = active?.log.length ? `?after=${encodeURIComponent(`${active.prompt.id}/${active.log.length}`)}` : "";
    const stream = (this.#stream = new AbortController());
    const connection = ++this.#connections;
    const watchdog = () => setTimeout(() => stream.abort(new Error("silent")), SILENCE_MS);
    let timer = watchdog();
    try {
      const response = await this.#client.request(`${this.#path}/events${after}`, { signal: stream.signal });
      for await (const frames of readFrames(response)) {
        clearTimeout(timer);
        timer = watchdog();
        const inOrder = frames.every((frame) => this.#receive(frame, connection));
        this.#report({ read: undefined });
        if (!inOrder) return;
      }
    } catch (error) {
      if (stream.signal.reason?.name !== "AbortError") throw error;
    } finally {
      clearTimeout(timer);
      stream.abort();
    }
  }

  /** @param {Frame} frame @param {number} connection @returns {boolean} False at a gap. */
  #receive({ id, data, comment, retry }, connection) {
    if (retry) this.#reconnectAt = performance.now() + retry;
    if (comment?.startsWith("overdue ")) this.#recover(comment.slice("overdue ".length));
    if (!data) return true;
    const event = JSON.parse(data);
    if (id) {
      const [runId, seq] = id.split("/");
      return this.#turns.get(runId)?.apply(Number(seq), event, connection) ?? true;
    }
    const before = this.#state.activeRun?.id;
    this.#takeHead(event);
    // If this read fails, the one before the next connection makes up for it.
    if (this.#state.activeRun?.id !== before || this.#accepted.size) this.#refresh().catch(() => {});
    return true;
  }

  /** The stream repeats its notice, and the sweeper acts anyway, so a failure needs no handling. @param {string} id */
  #recover(id) {
    if (performance.now() - this.#recoveredAt < RECOVER_MS) return;
    this.#recoveredAt = performance.now();
    this.#client.json(`${this.#run(id)}/recover`, "POST").catch(() => {});
  }

  /** @param {Head} head */
  #takeHead({ version, activeRun, queue, approvals }) {
    if (version <= this.#state.version) return;
    this.#state = { ...this.#state, version, activeRun, queue, approvals };
    if (activeRun && !this.#turns.has(activeRun.id)) this.#turns.set(activeRun.id, new Turn(activeRun, version));
  }

  async #refresh() {
    const accepted = [...this.#accepted.keys()];
    const headers = this.#loaded.etag ? { "If-None-Match": this.#loaded.etag } : undefined;
    const response = await this.#client.request(this.#path, { headers }).catch((error) => {
      if (error.code !== "not_found") throw error;
    });
    const session = response?.status === 200 && (await response.json().catch(unreachable));
    if (this.#state.status === "deleted") return;
    if (session && session.version > this.#loaded.version) {
      this.#loaded = { version: session.version, etag: response.headers.get("ETag") ?? "" };
      this.#takeHead(session);
      this.#takePage(session.messages, session.page.hasOlder ? session.page.olderCursor : null);
      for (const [id, turn] of this.#turns) {
        if (turn.since > session.version || id === session.activeRun?.id) continue;
        this.#turns.delete(id);
        this.#lastTurn = turn;
      }
      // The newest answer is the one being read. If this fails it stays marked as cut short.
      for (const message of this.#history.slice(this.#history.findLastIndex(isPrompt) + 1)) {
        if (message.truncated && message.role === "assistant") this.expand(message).catch(() => {});
      }
    }
    for (const id of accepted) this.#accepted.delete(id);
    this.#publish({ status: "ready" });
  }

  /** Joins the newest page to the older ones, if they still meet. @param {Message[]} page @param {string | null} cursor */
  #takePage(page, cursor) {
    const ended = [...this.#turns.values()].filter((turn) => turn.ending).flatMap((turn) => turn.messages);
    const whole = new Map(withTurnKeys([...this.#history, ...ended]).filter(([, message]) => !message.truncated));
    const messages = withTurnKeys(page).map(([key, message]) => {
      const known = message.truncated && whole.get(key);
      return known ? uncut(message, { content: known.content, toolCalls: known.toolCalls }) : message;
    });
    const there = messages.findIndex(isPrompt);
    const here = this.#history.findIndex((message) => isPrompt(message) && message.id === messages[there]?.id);
    const meet = here > there;
    this.#history = meet ? [...this.#history.slice(0, here), ...messages.slice(there)] : messages;
    if (!meet) this.#olderCursor = cursor;
  }

  #forget() {
    for (const unsent of this.#outbox.read(this.id)) this.#outbox.remove(this.id, unsent);
    this.#history = [];
    this.#olderCursor = null;
    this.#turns.clear();
    this.#accepted.clear();
    this.#trouble = {};
    this.#publish({ status: "deleted", error: null, activeRun: null, queue: [], approvals: [] });
    this.wake();
  }

  /** @param {{read?: RunfeedError, send?: RunfeedError}} change */
  #report(change) {
    const { read, send } = Object.assign(this.#trouble, change);
    this.#publish({ error: send ?? read ?? null });
  }

  /** @param {Partial<SessionState>} [change] */
  #publish(change) {
    const messages = this.#history.concat(...[...this.#turns.values()].map((turn) => turn.messages));
    const local = new Map([...this.#accepted.values(), ...this.#unsent].map((unsent) => [unsent.id, unsent]));
    if (local.size) for (const { id } of [...this.#state.queue, ...messages]) local.delete(id);
    const outbox = [...local.values()].filter((unsent) => !unsent.withdraw);
    this.#state = { ...this.#state, ...change, messages, outbox, hasOlder: this.#olderCursor !== null };
    // A listener that throws must not be taken for a broken connection.
    for (const listener of this.#listeners)
      queueMicrotask(() => this.#listeners.has(listener) && listener(this.#state));
  }
}

/** Whether a message opens a turn. Its id is then the run's. @param {Message} message */
export const isPrompt = (message) => message.run !== undefined;

/** @param {Message} message @param {Partial<Message>} whole @returns {Message} */
const uncut = ({ truncated, url, ...message }, whole) => ({ ...message, ...whole });

/** An agent's message ids are only unique within a turn. @param {Message[]} messages @returns {[string, Message][]} */
function withTurnKeys(messages) {
  let turn = "";
  return messages.map((message) => [`${(turn = isPrompt(message) ? message.id : turn)}/${message.id}`, message]);
}

/** One run's events, folded into messages as the server folds them. A changed message is a new object. */
class Turn {
  /** @type {LogEntry[]} */
  log = [];
  /** @type {{state: string, error?: Failure} | undefined} */
  ending;
  #reducer = new Reducer();

  /** @param {Prompt} prompt @param {number} since The session's version when the run was first seen active. */
  constructor(prompt, since) {
    this.prompt = prompt;
    this.since = since;
  }

  /** @returns {Message[]} */
  get messages() {
    const { text, ...rest } = this.prompt;
    const run = this.ending ?? { state: this.log.length ? "running" : "pending" };
    return [{ ...rest, role: "user", content: text, run, metadata: run }, ...this.#reducer.messages];
  }

  /** A repeat changes nothing. @param {number} seq @param {RunEvent} event @param {number} connection */
  apply(seq, event, connection) {
    if (seq !== this.log.length + 1) return seq <= this.log.length;
    this.log.push({ seq, event, connection });
    this.#reducer.apply(event);
    if (event.type === "RUN_FINISHED")
      this.ending = { state: ENDINGS[/** @type {keyof typeof ENDINGS} */ (event.outcome?.type ?? "success")] };
    if (event.type === "RUN_ERROR")
      this.ending = { state: "failed", error: { code: event.code, message: event.message } };
    return true;
  }
}

/** From a run's events to its messages, as the history will have them. A message that changes is a new object. */
export class Reducer {
  /** @type {Map<string, Message>} */
  #messages = new Map();
  /** The id of the message that holds each tool call. @type {Map<string, string>} */
  #owners = new Map();
  /** @type {Map<string, string>} */
  #subagentErrors = new Map();

  /** @returns {Message[]} */
  get messages() {
    return [...this.#messages.values()].map((message) => {
      const subagentError =
        message.subagentRunId === undefined ? undefined : this.#subagentErrors.get(message.subagentRunId);
      return subagentError === undefined ? message : { ...message, metadata: { ...message.metadata, subagentError } };
    });
  }

  /** @param {RunEvent} event */
  apply(event) {
    const { type, messageId, toolCallId } = event;
    switch (type) {
      case "TEXT_MESSAGE_START":
      case "REASONING_MESSAGE_START":
        this.#begin(messageId, event.role ?? (type === "TEXT_MESSAGE_START" ? "assistant" : "reasoning"), event);
        this.#change(messageId, ({ content = "" }) => ({ content, ...("name" in event && { name: event.name }) }));
        return this.#addMetadata(event);
      case "TEXT_MESSAGE_CONTENT":
      case "REASONING_MESSAGE_CONTENT":
        return this.#change(messageId, ({ content }) => (content === undefined ? {} : { content: content + event.delta }));
      case "TEXT_MESSAGE_END":
      case "REASONING_MESSAGE_END":
        return this.#addMetadata(event);
      case "TOOL_CALL_START": {
        const owner = event.parentMessageId || toolCallId;
        /** @type {ToolCall} */
        const call = { id: toolCallId, type: "function", function: { name: event.toolCallName, arguments: "" } };
        this.#owners.set(toolCallId, owner);
        this.#begin(owner, "assistant", event);
        return this.#change(owner, ({ toolCalls = [] }) => ({ toolCalls: [...toolCalls, call] }));
      }
      case "TOOL_CALL_ARGS":
        return this.#changeCall(toolCallId, (call) => ({
          function: { ...call.function, arguments: call.function.arguments + event.delta },
        }));
      case "TOOL_CALL_RESULT": {
        const given = event.metadata?.error;
        const isEmpty = !given || (typeof given === "object" && Object.keys(given).length === 0);
        const error = isEmpty ? "" : typeof given === "string" ? given : JSON.stringify(given);
        this.#begin(messageId, "tool", event);
        return this.#change(messageId, () => ({ toolCallId, content: event.content, ...(error && { error }) }));
      }
      case "ACTIVITY_SNAPSHOT":
        if (event.replace === false && this.#messages.has(messageId)) return;
        this.#begin(messageId, "activity", event);
        return this.#change(messageId, () => ({ activityType: event.activityType, content: event.content }));
      case "ACTIVITY_DELTA":
        if (this.#messages.get(messageId)?.role !== "activity") return;
        return this.#change(messageId, ({ content }) => ({ content: patched(content, event.patch) }));
      case "REASONING_ENCRYPTED_VALUE": {
        const change = () => ({ encryptedValue: event.encryptedValue });
        if (event.subtype === "tool-call") return this.#changeCall(event.entityId, change);
        return this.#change(event.entityId, change);
      }
      case "SUBAGENT_ERROR":
        this.#subagentErrors.set(event.subagentRunId, event.message);
        return;
      case "CUSTOM":
        if (event.name === "runfeed.superseded") for (const id of event.value.messageIds) this.#messages.delete(id);
    }
  }

  /** @param {string} id @param {string} role @param {RunEvent} event */
  #begin(id, role, { subagentRunId }) {
    if (this.#messages.has(id)) return;
    this.#messages.set(id, { id, role, ...(subagentRunId !== undefined && { subagentRunId }) });
  }

  /** @param {string} id @param {(message: Message) => object} change */
  #change(id, change) {
    const message = this.#messages.get(id);
    if (message) this.#messages.set(id, { ...message, ...change(message) });
  }

  /** An id may be used again, and then means the newest call. @param {string} id @param {(call: ToolCall) => object} change */
  #changeCall(id, change) {
    this.#change(this.#owners.get(id) ?? id, ({ toolCalls = [] }) => {
      const newest = toolCalls.findLast((call) => call.id === id);
      if (!newest) return {};
      return { toolCalls: toolCalls.map((call) => (call === newest ? { ...call, ...change(call) } : call)) };
    });
  }

  /** @param {RunEvent} event */
  #addMetadata({ messageId, metadata: added }) {
    if (added) this.#change(messageId, ({ metadata }) => ({ metadata: { ...metadata, ...added } }));
  }
}

/** Applies a JSON Patch to a copy. One that does not apply changes nothing. @param {any} content @param {any[]} patch */
function patched(content, patch) {
  const root = { "": structuredClone(content) };
  /** @param {string} pointer @returns {[any, string]} */
  const place = (pointer) => {
    const keys = pointer.split("/").map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    return [keys.slice(0, -1).reduce(read, root), /** @type {string} */ (keys.at(-1))];
  };
  const isIndex = (/** @type {string} */ key) => /^(0|[1-9]\d*)$/.test(key);
  /** @param {any} holder @param {string} key */
  const read = (holder, key) => {
    if (Array.isArray(holder) && !isIndex(key)) throw new RangeError(key);
    if (typeof holder !== "object" || !Object.hasOwn(holder, key)) throw new RangeError(key);
    return holder[key];
  };
  /** @param {any} holder @param {string} key */
  const remove = (holder, key) => {
    const value = read(holder, key);
    if (Array.isArray(holder)) holder.splice(Number(key), 1);
    else delete holder[key];
    return value;
  };
  /** @param {any} holder @param {string} key @param {unknown} value */
  const add = (holder, key, value) => {
    const field = { value: structuredClone(value), enumerable: true, writable: true, configurable: true };
    if (!Array.isArray(holder)) Object.defineProperty(holder, key, field);
    else if (key === "-") holder.push(field.value);
    else if (isIndex(key) && Number(key) <= holder.length) holder.splice(Number(key), 0, field.value);
    else throw new RangeError(key);
  };
  /** @param {any} one @param {any} other @returns {boolean} */
  const same = (one, other) =>
    one && other && typeof one === "object" && typeof other === "object" && Array.isArray(one) === Array.isArray(other)
      ? Object.keys(one).length === Object.keys(other).length && Object.keys(one).every((key) => same(one[key], other[key]))
      : one === other;
  try {
    for (const { op, path, from, value } of patch) {
      if (op === "test" && !same(read(...place(path)), value)) return content;
      if (op === "remove" || op === "replace") remove(...place(path));
      const moved = op === "move" ? remove(...place(from)) : op === "copy" ? read(...place(from)) : value;
      if (op !== "test" && op !== "remove") add(...place(path), moved);
    }
  } catch {
    return content;
  }
  return root[""] && typeof root[""] === "object" && !Array.isArray(root[""]) ? root[""] : content;
}

/** Each entry has a storage key of its own, so no tab ever writes back a list that another has changed since. */
class Outbox {
  #storage;
  #prefix;
  /** What the storage would not take. It is still sent, but does not survive a reload. @type {Map<string, string>} */
  #memory = new Map();

  /** @param {Storage | null} storage @param {string} prefix */
  constructor(storage, prefix) {
    this.#storage = storage;
    this.#prefix = prefix;
  }

  sessions() {
    return new Set(this.#keys().flatMap((key) => this.sessionOf(key) ?? []));
  }

  /** @param {string | null} key */
  sessionOf(key) {
    return key?.startsWith(this.#prefix) ? key.slice(this.#prefix.length).replace(/ \S+ \S+$/, "") : undefined;
  }

  /** @param {string} session @returns {Unsent[]} */
  read(session) {
    return this.#keys()
      .filter((key) => this.sessionOf(key) === session)
      .flatMap((key) => JSON.parse(this.#memory.get(key) ?? this.#storage?.getItem(key) ?? "[]"))
      .sort((a, b) => a.at - b.at || (a.id < b.id ? -1 : 1));
  }

  /** @param {string} session @param {Unsent} unsent */
  put(session, unsent) {
    const key = this.#key(session, unsent);
    const value = JSON.stringify(unsent);
    this.#memory.set(key, value);
    try {
      this.#storage?.setItem(key, value);
      if (this.#storage) this.#memory.delete(key);
    } catch {
      this.#storage?.removeItem(key);
    }
  }

  /** Another tab may have sent or discarded it meanwhile. @param {string} session @param {Unsent} unsent @param {Failure} error */
  refuse(session, unsent, error) {
    if (this.#keys().includes(this.#key(session, unsent))) this.put(session, { ...unsent, error });
  }

  /** @param {string} session @param {Unsent} unsent */
  remove(session, unsent) {
    this.#memory.delete(this.#key(session, unsent));
    this.#storage?.removeItem(this.#key(session, unsent));
  }

  #keys() {
    return [...Object.keys(this.#storage ?? {}), ...this.#memory.keys()];
  }

  /** @param {string} session @param {Unsent} unsent */
  #key(session, { id, withdraw }) {
    return `${this.#prefix}${session} ${encodeURIComponent(id)} ${withdraw ? "withdraw" : "send"}`;
  }
}

/** Waits that can be cut short. */
class Alarm {
  rings = 0;
  /** @type {Set<() => void>} */
  #sleepers = new Set();

  /** @param {number} ms @returns {Promise<void>} */
  wait(ms) {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.#sleepers.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.max(ms, 0));
      this.#sleepers.add(wake);
    });
  }

  ring() {
    this.rings++;
    for (const wake of this.#sleepers) wake();
  }
}

/** @typedef {{id?: string, data?: string, comment?: string, retry?: number}} Frame */

/** The SSE frames and comments that each read completes. @param {Response} response @returns {AsyncGenerator<Frame[]>} */
async function* readFrames(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  /** @type {Frame} */
  let frame = {};
  for (let read; reader && !(read = await reader.read().catch(unreachable)).done;) {
    const lines = read.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    const frames = [];
    for (const line of lines) {
      if (line.startsWith("data: ")) frame.data = line.slice(6);
      else if (line.startsWith("id: ")) frame.id = line.slice(4);
      else if (line.startsWith("retry: ")) frame.retry = Number(line.slice(7));
      else if (line.startsWith(":")) frames.push({ comment: line.slice(1).trim() });
      else if (line === "") {
        frames.push(frame);
        frame = {};
      }
    }
    yield frames;
  }
}

/** @param {number} failures @param {RunfeedError} error */
const backoff = (failures, error) =>
  Math.max(error.retryAfterMs, Math.min(600 * 2 ** failures, 15_000) * (0.75 + Math.random() / 2));

/** @param {unknown} cause */
function asError(cause) {
  if (cause instanceof RunfeedError) return cause;
  return Object.assign(new RunfeedError("unreachable", "The server cannot be reached."), { cause });
}

/** @param {unknown} cause @returns {never} */
function unreachable(cause) {
  throw asError(cause);
}

/** A browser that blocks storage throws at the mere mention of it. */
function browserStorage() {
  try {
    return globalThis.localStorage ?? null;
  } catch {
    return null;
  }
}
