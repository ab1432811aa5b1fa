import { byId } from "../common/dom";
import { Api } from "./api";
import { Feed } from "./feed";
import { sentenceOf } from "./format";
import { runSession } from "./session";
import { setText } from "./widgets";

const form = byId("sign-in", HTMLFormElement);
const tokenInput = byId("token", HTMLInputElement);
const signOutButton = byId("sign-out", HTMLButtonElement);
const refusalLine = byId("refusal", HTMLElement);
const tokenKey = "culvert-admin-token";
let session = new AbortController();

/** The tab keeps the token through a reload, if the browser allows it storage. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

function showSignedIn(signedIn: boolean): void {
  form.hidden = signedIn;
  signOutButton.hidden = byId("sections", HTMLElement).hidden = !signedIn;
  (signedIn ? byId("view", HTMLElement) : tokenInput).focus({ preventScroll: true });
}

function signOut(why: string): void {
  session.abort();
  withStorage((storage) => storage.removeItem(tokenKey));
  refusalLine.className = "problem";
  refusalLine.textContent = why;
  showSignedIn(false);
  tokenInput.select();
}

/** Only the broker's refusal of the token ends the session. */
function connect(token: string): Api {
  session.abort();
  session = new AbortController();
  return new Api(token, session.signal, (refusal) => signOut(sentenceOf(refusal)));
}

function enter(api: Api): void {
  runSession(api);
  form.reset();
  showSignedIn(true);
}

/** Tries a token until the broker takes or refuses it. */
function signIn(token: string): void {
  const api = connect(token);
  const check = new Feed(async () => {
    await api.relays();
  }, true);
  refusalLine.className = "quiet";
  refusalLine.textContent = "Signing in…";
  void check.run(api.signal, () => {
    if (!check.loaded) {
      setText(refusalLine, `${sentenceOf(check.problem)} Trying again…`);
      return;
    }
    withStorage((storage) => storage.setItem(tokenKey, token));
    enter(api);
  });
}

form.onsubmit = (event) => {
  event.preventDefault();
  signIn(tokenInput.value.trim());
};
signOutButton.onclick = () => signOut("");

const kept = withStorage((storage) => storage.getItem(tokenKey));
if (kept) enter(connect(kept));
else signOut("");
