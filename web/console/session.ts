import { byId } from "../common/dom";
import { cancelConfirmation } from "./action";
import { type Api, roomApp } from "./api";
import { Feed } from "./feed";
import { fleetView } from "./fleet-view";
import { FleetHistory } from "./history";
import { matchView } from "./match-view";
import { matchesView } from "./matches-view";
import { notify, showStatus } from "./messages";
import { roomView } from "./room-view";
import { roomsView } from "./rooms-view";
import { currentRoute, param, type View } from "./route";
import { savedScroll, saveScroll } from "./scroll";

const roomCode = (key: string) => param(key).trim().toUpperCase();

function viewForRoute(api: Api, history: FleetHistory): View {
  switch (currentRoute().name) {
    case "matches":
      return matchesView(api, history, param("prefix"), param("player"));
    case "match":
      return matchView(api, param("app"), param("app") === roomApp ? roomCode("name") : param("name"), param("player"));
    case "rooms":
      return roomsView(api, history, roomCode("prefix"));
    case "room":
      return roomView(api, roomCode("code"));
    default:
      return fleetView(api, history, param("region"));
  }
}

function mount(view: View): void {
  const container = byId("view", HTMLElement);
  const focused = document.activeElement;
  const focusWasInView = container.contains(focused);
  container.replaceChildren(...view.nodes);
  if (focusWasInView) (document.getElementById(focused?.id ?? "") ?? container).focus({ preventScroll: true });
  for (const tab of byId("sections", HTMLElement).querySelectorAll("a")) {
    tab.ariaCurrent = tab.hash === `#${view.section}` ? "page" : null;
  }
}

/** Shows the console until the API's signal ends. */
export function runSession(api: Api): void {
  const { signal } = api;
  const history = new FleetHistory();
  // The charts fill whichever view is shown.
  const fleet = new Feed(async () => {
    const relays = await api.relays().catch((error: unknown) => {
      history.interrupt(performance.now());
      throw error;
    });
    history.record(relays, performance.now());
  });
  let leaving = new AbortController();
  let view: View;
  let feed: Feed;
  /** Is set until the view has loaded. */
  let scrollTarget: number | undefined;

  function update(): void {
    if (feed.loaded) view.draw?.(feed.staleFor !== undefined);
    showStatus(feed.problem, feed.staleFor);
    if (!feed.loaded || scrollTarget === undefined) return;
    scrollTo(0, scrollTarget);
    scrollTarget = undefined;
  }

  function leave(): void {
    leaving.abort();
    cancelConfirmation();
    notify("");
  }

  function enter(): void {
    leave();
    leaving = new AbortController();
    scrollTarget = savedScroll();
    view = viewForRoute(api, history);
    feed = view.load ? new Feed(view.load, view.once) : fleet;
    mount(view);
    update();
    if (feed !== fleet) void feed.run(leaving.signal, update);
  }

  enter();
  void fleet.run(signal, update);
  // A broker that hangs causes no event.
  const ticker = setInterval(() => {
    if (feed.problem !== undefined || feed.staleFor !== undefined) update();
  }, 1000);
  addEventListener("hashchange", enter, { signal });
  addEventListener("scrollend", () => {
    if (scrollTarget === undefined) saveScroll();
  }, { signal });
  signal.addEventListener("abort", () => {
    clearInterval(ticker);
    leave();
    showStatus();
    byId("view", HTMLElement).replaceChildren();
  });
}
