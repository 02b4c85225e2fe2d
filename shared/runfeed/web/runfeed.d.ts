export type Cut = {
    truncated?: boolean;
    url?: string;
};
export type ToolCall = {
    id: string;
    type: "function";
    function: {
        name: string;
        arguments: string;
    };
};
export type Failure = {
    code: string;
    message: string;
};
export type RunFacts = {
    state: string;
    error?: Failure;
    [key: string]: unknown;
};
export type Message = Cut & {
    id: string;
    role: string;
    content?: string;
    toolCalls?: ToolCall[];
    toolCallId?: string;
    error?: string;
    activityType?: string;
    subagentRunId?: string;
    run?: RunFacts;
    metadata?: {
        state?: string;
        error?: Failure;
        [key: string]: unknown;
    };
};
export type Prompt = Cut & {
    id: string;
    text: string;
};
export type QueueItem = Prompt & {
    held: boolean;
};
export type Approval = {
    id: string;
    reason: string;
    toolCallId?: string;
    message?: string;
};
export type RunEvent = {
    type: string;
    [key: string]: any;
};
export type LogEntry = {
    seq: number;
    event: RunEvent;
    connection: number;
};
export type Head = {
    version: number;
    activeRun: Prompt | null;
    queue: QueueItem[];
    approvals: Approval[];
};
export type QueueChange = {
    id: string;
    text?: string;
    held?: boolean;
    before?: string | null;
    removed?: boolean;
};
export type QueueResult = {
    id: string;
    result: "applied" | "conflict" | "gone" | "full";
    state: string;
};
export type SessionSummary = {
    id: string;
    title: string;
    updatedAt: string | number;
};
export type SendOptions = {
    id?: string;
    ifBusy?: "queue" | "reject" | "preempt" | "steer";
    metadata?: Record<string, unknown>;
    replaces?: string;
    resume?: {
        interruptId: string;
        status: string;
        payload: {
            approved: boolean;
            reason?: string;
        };
    }[];
};
export type Unsent = SendOptions & {
    id: string;
    text: string;
    at: number;
    withdraw?: boolean;
    error?: Failure;
};
export type View = {
    id: string;
    status: "loading" | "ready" | "deleted";
    /**
     * Why the store is behind, until it has caught up again.
     */
    error: RunfeedError | null;
    /**
     * The history that is loaded, then the turn under way.
     */
    messages: Message[];
    hasOlder: boolean;
    /**
     * Prompts that the server does not show yet. One with an `error` was refused.
     */
    outbox: Unsent[];
};
export type SessionState = Head & View;
export type Options = {
    /**
     * The API's address, with any stage. By default, the folder of the page.
     */
    baseUrl?: string | URL;
    /**
     * Asked before each request.
     */
    token?: (need: {
        refresh: boolean;
    }) => string | null | Promise<string | null>;
    /**
     * Keeps apart the outboxes of people who share a browser.
     */
    user?: string;
    /**
     * Where the outbox lives: `localStorage` by default, memory if null.
     */
    storage?: Storage | null;
};
export declare class RunfeedError extends Error {
    code: string;
    status: number;
    retryAfterMs: number;
    /** Whether the same request may succeed later. */
    transient: boolean;
    /** @param {string} code @param {string} message @param {number} [status] 0 when nothing was answered. */
    constructor(code: string, message: string, status?: number, retryAfterMs?: number);
}
export declare const newId: () => string;
export declare class Runfeed {
    #private;
    /** @param {Options} [options] */
    constructor({ baseUrl, token, user, storage }?: Options);
    /** The store of a session. Without an id, that of a new one. @param {string} [id] */
    session(id?: string): Session;
    /** @param {string | null} [cursor] @returns {Promise<{sessions: SessionSummary[], nextCursor: string | null}>} */
    sessions(cursor?: string | null): Promise<{
        sessions: SessionSummary[];
        nextCursor: string | null;
    }>;
    /** The whole text of a prompt, queue item or message. @param {Cut & {text?: string, content?: string}} value */
    wholeText(value: Cut & {
        text?: string;
        content?: string;
    }): Promise<string>;
    /** @param {string} path @param {string} [method] @param {unknown} [body] @returns {Promise<any>} */
    json(path: string, method?: string, body?: unknown): Promise<any>;
    /** One request, repeated once with a fresh token after a 401. @param {string} path @param {RequestInit} [init] */
    request(path: string, init?: RequestInit): Promise<Response>;
}
export declare class Session {
    #private;
    id: string;
    /** Use `Runfeed.session`. @param {Runfeed} client @param {any} outbox @param {string} id @param {boolean} isNew */
    constructor(client: Runfeed, outbox: any, id: string, isNew: boolean);
    /** A new object after each change. */
    get state(): SessionState;
    /** The store follows the server only while it has a listener. @param {(state: SessionState) => void} listener */
    subscribe(listener: (state: SessionState) => void): () => void;
    /** Puts a prompt in the outbox, and gives its run's id. @param {string} text @param {SendOptions} [options] */
    send(text: string, options?: SendOptions): string;
    /**
     * Answers every pending approval; one that is not named is denied. The model is told the reasons for denials.
     * @param {Record<string, boolean>} approved @param {Record<string, string>} [reasons]
     */
    answer(approved: Record<string, boolean>, reasons?: Record<string, string>): string;
    /** Sends a refused prompt again. @param {Unsent} unsent */
    retry({ text, at, error, ...options }: Unsent): void;
    /** Takes a prompt back. It may be on its way from any tab, so the server is told too. @param {Unsent} unsent */
    discard(unsent: Unsent): void;
    /** Asks the active run to stop, which holds the queue. Its terminal event confirms it. */
    stop(): Promise<void>;
    /**
     * @param {QueueChange[]} items
     * @param {number} [baseVersion] The version that the user saw on beginning the change.
     * @returns {Promise<QueueResult[]>}
     */
    changeQueue(items: QueueChange[], baseVersion?: number): Promise<QueueResult[]>;
    /** Runs a waiting prompt in place of the active run. The rest of the queue stays as it was. @param {string} id */
    sendNow(id: string): Promise<QueueResult[]>;
    loadOlder(): Promise<void>;
    /** Swaps a message that is cut short for the whole of it. @param {Message} message */
    expand(message: Message): Promise<void>;
    /** The events received so far of the active or latest run. @param {string} runId @returns {LogEntry[] | undefined} */
    log(runId: string): LogEntry[] | undefined;
    /** Reads a run's events to its end. @param {string} runId @param {AbortSignal} [signal] */
    replay(runId: string, signal?: AbortSignal): Promise<LogEntry[]>;
    delete(): Promise<void>;
    /** Drops the stream, as a bad network would. The store then resumes from its cursor. */
    disconnect(): void;
    /** Looks at the outbox and the server now, instead of after the current wait. */
    wake(): void;
}
/** Whether a message opens a turn. Its id is then the run's. @param {Message} message */
export declare const isPrompt: (message: Message) => boolean;
/** From a run's events to its messages, as the history will have them. A message that changes is a new object. */
export declare class Reducer {
    #private;
    /** @returns {Message[]} */
    get messages(): Message[];
    /** @param {RunEvent} event */
    apply(event: RunEvent): void;
}
export type Frame = {
    id?: string;
    data?: string;
    comment?: string;
    retry?: number;
};
