import { byId } from "../common/dom";
import type { Api, Relay } from "./api";
import { fleetView } from "./fleet-view";
import { FleetHistory } from "./history";
import { matchView } from "./match-view";
import { matchesView } from "./matches-view";
import { notify, setProblem } from "./messages";
import { poll } from "./poll";
import { roomView } from "./room-view";
import { roomsView } from "./rooms-view";
import { currentRoute, type View } from "./route";

function viewForRoute(api: Api, history: FleetHistory): View {
  const { name, params } = currentRoute();
  const param = (key: string) => params.get(key) ?? "";
  switch (name) {
    case "matches":
      return matchesView(api, param("prefix"), param("player"));
    case "match":
      return matchView(api, param("app"), param("name"));
    case "rooms":
      return roomsView(api, param("prefix"));
    case "room":
      return roomView(api, param("code"));
    default:
      return fleetView(api, history, param("region"));
  }
}

/** Wraps a task so that its outcome shows, unless it has been left behind. */
function reported(source: "fleet" | "view", signal: AbortSignal, task: () => Promise<void>): () => Promise<void> {
  signal.addEventListener("abort", () => setProblem(source));
  return async () => {
    const error = await task().catch((cause: unknown) => cause);
    if (!signal.aborted) setProblem(source, error);
  };
}

function mount(view: View): void {
  const container = byId("view", HTMLElement);
  const focused = document.activeElement;
  const focusWasInView = container.contains(focused);
  container.replaceChildren(...view.nodes);
  if (focusWasInView) (document.getElementById(focused?.id ?? "") ?? container).focus();
  for (const tab of byId("sections", HTMLElement).querySelectorAll("a")) {
    tab.ariaCurrent = tab.hash === `#${view.section}` ? "page" : null;
  }
}

/** Shows the console until the API's signal ends. */
export function runSession(api: Api, relays: Relay[]): void {
  const history = new FleetHistory();
  history.record(relays, performance.now());
  let leaving = new AbortController();
  let view = enter();

  function enter(): View {
    leaving.abort();
    leaving = new AbortController();
    setProblem("action");
    notify("");
    const entered = viewForRoute(api, history);
    const refresh = reported("view", leaving.signal, entered.refresh);
    mount(entered);
    void (entered.once ? refresh() : poll(refresh, leaving.signal));
    return entered;
  }

  addEventListener("hashchange", () => (view = enter()), { signal: api.signal });
  api.signal.addEventListener("abort", () => {
    leaving.abort();
    setProblem("action");
    notify("");
    byId("confirm", HTMLDialogElement).close();
    byId("view", HTMLElement).replaceChildren();
  });
  // The charts fill whichever view is shown.
  const watchFleet = reported("fleet", api.signal, async () => {
    history.record(await api.relays(), performance.now());
    if (view.section === "fleet") await view.refresh();
  });
  void poll(watchFleet, api.signal);
}
