import { detail } from "./detail.js";
import { list } from "./list.js";

const pause = 2000;
const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
let leave = () => {};

async function get(path, signal) {
  const headers = { Authorization: `Bearer ${sessionStorage.token ?? ""}` };
  const response = await fetch(`api/${path}`, { headers, signal: AbortSignal.any([signal, AbortSignal.timeout(15000)]) }).catch(() => {
    throw new Error("Rouse does not answer. What is shown may be old; trying again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// The link brings the token in its fragment. It is kept for this tab, and taken out of the address.
function place() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (fragment.has("token")) {
    sessionStorage.token = fragment.get("token");
    fragment.delete("token");
    history.replaceState(null, "", `#${fragment}`);
  }
  return fragment;
}

async function open() {
  leave();
  const left = new AbortController();
  leave = () => left.abort();
  const fragment = place();
  const page = fragment.has("name") ? detail(fragment) : list(fragment);
  main.replaceChildren(...page.parts);
  document.title = page.title;
  while (!left.signal.aborted) {
    const failure = await page.refresh((path) => get(path, left.signal)).catch((error) => error);
    if (left.signal.aborted) return;
    trouble.hidden = !failure;
    trouble.textContent = failure?.message ?? "";
    main.classList.toggle("stale", Boolean(failure));
    do await new Promise((wake) => setTimeout(wake, pause));
    while (document.hidden && !left.signal.aborted);
  }
}

addEventListener("hashchange", open);
open();
