import { byId } from "../common/dom";
import { Api } from "./api";
import { sentenceOf } from "./format";
import { runSession } from "./session";

const form = byId("sign-in", HTMLFormElement);
const tokenInput = byId("token", HTMLInputElement);
const signOutButton = byId("sign-out", HTMLButtonElement);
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
  byId("refusal", HTMLElement).textContent = why;
  showSignedIn(false);
  tokenInput.select();
}

async function signIn(token: string): Promise<void> {
  session.abort();
  const { signal } = (session = new AbortController());
  const api = new Api(token, signal, (refusal) => signOut(sentenceOf(refusal)));
  try {
    runSession(api, await api.relays());
  } catch (error) {
    if (!signal.aborted) signOut(sentenceOf(error));
    return;
  }
  withStorage((storage) => storage.setItem(tokenKey, token));
  form.reset();
  showSignedIn(true);
}

form.onsubmit = (event) => {
  event.preventDefault();
  void signIn(tokenInput.value.trim());
};
signOutButton.onclick = () => signOut("");

const kept = withStorage((storage) => storage.getItem(tokenKey));
if (kept) void signIn(kept);
else signOut("");
