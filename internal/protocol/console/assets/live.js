// Keeps the parts of a page that have the attribute data-live up to date. They hold no forms.

import { patch } from "./patch.js";

/** Milliseconds between updates, which is how often the node takes its samples. */
const period = 5000;

const toggle = document.getElementById("live");
const trouble = document.getElementById("trouble");
let paused = false;
let busy = false;

/**
 * Brings one part up to date, unless text in it is selected. The focus stays on the same link,
 * wherever that has moved to.
 * @param {Element} part what the page has
 * @param {Element} fresh what the node has sent
 */
function update(part, fresh) {
  const selection = getSelection();
  if (selection && !selection.isCollapsed && selection.containsNode(part, true)) {
    return;
  }
  const focused = part.contains(document.activeElement) ? document.activeElement?.getAttribute("href") : null;
  patch(part, fresh);
  if (focused && document.activeElement?.getAttribute("href") !== focused) {
    const links = [...part.querySelectorAll("a")];
    links.find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
}

/** @returns {Promise<string>} why the page could not be updated, if it could not */
async function reload() {
  const reply = await fetch(location.href, { headers: { "Usagi-Refresh": "1" }, signal: AbortSignal.timeout(6 * period) });
  if (reply.redirected) {
    return "You have been logged out.";
  }
  if (reply.status === 403) {
    location.reload(); // what is shown may no longer be seen, and the refusal leads back
  }
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!reply.ok) {
    return page.querySelector("main [role=alert]")?.textContent ?? "The node cannot show this page just now.";
  }
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && !paused) {
      update(part, fresh);
    }
  }
  return "";
}

async function refresh() {
  if (paused || busy || document.hidden) {
    return;
  }
  busy = true;
  const reason = await reload().catch(() => "The node does not answer.");
  busy = false;
  if (trouble && trouble.textContent !== reason) {
    trouble.textContent = reason;
  }
}

if (toggle) {
  setInterval(refresh, period);
  document.addEventListener("visibilitychange", refresh);
  toggle.addEventListener("click", () => {
    paused = !paused;
    toggle.setAttribute("aria-pressed", String(!paused));
    toggle.textContent = paused ? "Paused" : "Live";
    refresh();
  });
}
