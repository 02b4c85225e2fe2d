// The chat page: signs in if it has to, then shows the session that the address names.
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { Inspector } from "./inspector.js";
import { isPrompt, Runfeed } from "./runfeed.js";
import { Sidebar, useSessionList } from "./sidebar.js";
import { focusComposer, html, IconButton, Notice, useSession, useWindowEvent } from "./ui.js";
import { render, useEffect, useMemo, useState } from "./vendor.js";

const DEMO_PROMPTS = ["What is 12 * (3 + 4)?", "What time is it?", "Send an email", "Do something slow"];
const ANNOUNCEMENTS = {
  running: "Answering.",
  succeeded: "The answer is complete.",
  cancelled: "Stopped.",
  failed: "The answer failed.",
  interrupted: "Your approval is needed.",
};
const root = document.getElementById("app");
const addressed = () => location.hash.replace(/^#\/?/, "") || undefined;

function App({ client, signIn, suggestions = [] }) {
  const [session, setSession] = useState(() => client.session(addressed()));
  const state = useSession(session);
  const list = useSessionList(client, [state.version, state.status === "deleted"]);
  const [menu, setMenu] = useState(false);
  const [inspected, setInspected] = useState(null);
  const [failure, setFailure] = useState(null);
  const [dev, setDev] = useState(false);
  const navigate = () => {
    setSession(client.session(addressed()));
    setInspected((held) => held && {});
    setFailure(null);
  };
  useWindowEvent("hashchange", navigate);
  useEffect(() => {
    if (inspected && !dev)
      client.json("/dev").then(
        (answer) => setDev(answer.dev === true),
        () => {},
      );
  }, [!inspected]);

  // What the parts of the page may do to this session. It is bound to it, so a late answer cannot reach another.
  const chat = useMemo(
    () => ({
      client,
      session,
      get draftKey() {
        return `runfeed draft ${signIn?.user?.sub} ${addressed() ?? ""}`;
      },
      inspect: (runId) => setInspected({ runId }),
      send(text, options) {
        session.send(text, options);
        setInspected((held) => held && {});
        chat.toBottom?.();
        if (addressed()) return;
        history.replaceState(null, "", `#/${session.id}`);
        list.add({ id: session.id, title: text.slice(0, 80) });
      },
      attempt: (action) => async (argument) => {
        setFailure(null);
        await action(argument).catch((error) => setFailure(error.message));
      },
    }),
    [session],
  );
  const remove = chat.attempt(async (id) => {
    await client.session(id).delete();
    list.remove(id);
    if (id === addressed()) location.hash = "#/";
  });
  const leaving = (close) => () => (close(), focusComposer());

  const title =
    list.sessions.find(({ id }) => id === session.id)?.title || (state.messages.length ? "Chat" : "New chat");
  useEffect(() => void (document.title = `${title} · runfeed`), [title]);
  const busy = Boolean(state.activeRun) || state.outbox.some((unsent) => !unsent.error);
  const empty = state.status === "ready" && !state.messages.length && !busy;
  return html`<${Sidebar}
      ...${{ list, signIn }}
      current=${session.id}
      open=${menu}
      onClose=${leaving(() => setMenu(false))}
      onDelete=${remove}
    />
    <main key=${session.id}>
      <header class="bar">
        <${IconButton}
          icon="menu"
          kind="menu-button"
          label="Chats"
          aria-expanded=${menu}
          onClick=${() => setMenu(true)}
        />
        <h1 dir="auto">${title}</h1>
        <${IconButton}
          icon="events"
          label="Run events"
          aria-expanded=${Boolean(inspected)}
          onClick=${() => setInspected(inspected ? null : {})}
        />
      </header>
      <div class="notices">
        ${
          state.error &&
          html`<${Notice}>
            <span>${describe(state)}</span
            ><button type="button" class="link" onClick=${() => session.wake()}>Try now</button>
          <//>`
        }
        ${
          failure &&
          html`<${Notice} kind="error">
            <span>${failure}</span><button type="button" class="link" onClick=${() => setFailure(null)}>Dismiss</button>
          <//>`
        }
      </div>
      ${
        state.status === "deleted"
          ? html`<${Welcome} title="This chat was deleted"><a class="button" href="#/">Start a new one</a><//>`
          : empty
            ? html`<${Welcome} title="What shall we work on?">
                <p>Answers belong to the server. Reload, close the tab or lose the network, and they carry on.</p>
                <div class="suggestions">
                  ${suggestions.map((text) => html`<button type="button" onClick=${leaving(() => chat.send(text))}>${text}</button>`)}
                </div>
              <//>`
            : html`<${Conversation} ...${{ state, busy, chat }} />`
      }
      ${state.status !== "deleted" && html`<${Composer} key="composer" ...${{ state, chat }} />`}
      <p class="unseen" role="status">${ANNOUNCEMENTS[state.messages.findLast(isPrompt)?.run.state]}</p>
    </main>
    ${inspected && html`<${Inspector} key="events ${session.id}" ...${{ state, dev, chat }} runId=${inspected.runId} onClose=${leaving(() => setInspected(null))} />`}`;
}

function describe({ error, status }) {
  if (!navigator.onLine) return "You are offline. What you send is kept, and goes out when you are back.";
  if (status === "loading") return `This chat did not load. ${error.message}`;
  return error.code === "unreachable" ? "The connection was lost. Reconnecting…" : error.message;
}

const Welcome = ({ title, children }) =>
  html`<div class="welcome">
    <img src="assets/icon.svg" alt="" width="48" height="48" />
    <h2>${title}</h2>
    ${children}
  </div>`;

function gate(title, problem, action, onClick) {
  const notice = problem && html`<${Notice} kind="error">${problem}<//>`;
  const button = html`<button type="button" class="primary" onClick=${onClick}>${action}</button>`;
  render(html`<main><${Welcome} title=${title}>${notice}${button}<//></main>`, root);
}

async function start() {
  const config = await new Runfeed({ storage: null }).json("/config.json");
  if (!config.signIn)
    return render(html`<${App} client=${new Runfeed()} suggestions=${config.demo ? DEMO_PROMPTS : []} />`, root);
  const { SignIn } = await import("./signin.js");
  const ask = (problem) => gate("Sign in to chat", problem, "Sign in", () => signIn.begin());
  const signIn = new SignIn(config.signIn, () => ask("Your sign-in has expired."));
  const problem = await signIn.finish().catch((error) => `Signing in failed. ${error.message}`);
  if (!signIn.user) return ask(problem);
  render(html`<${App} client=${new Runfeed({ token: signIn.token, user: signIn.user.sub })} signIn=${signIn} />`, root);
}

root.replaceChildren();
start().catch((error) => gate("The chat did not load", error.message, "Reload", () => location.reload()));
