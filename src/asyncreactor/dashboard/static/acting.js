// Opens confirmations, and sends forms without leaving the page.

import { refresh } from "./live.js";

const dialog = document.getElementById("confirmation");
const message = document.getElementById("message");
// Milliseconds after a form is sent in which no other is, as long as the style sheet's `unarmed`.
const DOUBLE_TAP = 800;
let opened = "";

const pause = (length) => new Promise((resolve) => setTimeout(resolve, length));

const revisionIn = (form) => form?.elements.revision.value;

// The dialog gets a copy, which no refresh touches. So it keeps the revision that it was opened for.
function confirm(id) {
  const copy = document.getElementById(id).cloneNode(true);
  for (const name of ["id", "popover"]) copy.removeAttribute(name);
  copy.className = "confirm";
  opened = id;
  dialog.ariaLabel = copy.ariaLabel;
  dialog.replaceChildren(copy);
  dialog.showModal();
}

function tell({ tone, title, text = "", problems = [] }, form) {
  const places = new Map([...form.querySelectorAll(".problem")].map((each) => [each.dataset.place, each]));
  for (const beside of places.values()) beside.textContent = "";
  const lines = [];
  for (const [place, problem] of problems) {
    if (places.has(place)) places.get(place).append(`${problem} `);
    else lines.push(Object.assign(document.createElement("li"), { textContent: `${place}: ${problem}` }));
  }
  message.className = `notice ${tone}`;
  message.querySelector("h3").textContent = title;
  message.querySelector("p").textContent = text || (lines.length < problems.length ? "See the marked fields." : "");
  message.querySelector("ul").replaceChildren(...lines);
  message.hidden = false;
  form.querySelector(".problem:not(:empty)")?.closest("label").control.focus();
}

// A repeat of a request that got no answer has the same `once`, and so takes effect only once.
function renewOnce() {
  const bytes = [...crypto.getRandomValues(new Uint8Array(16))];
  const once = bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  for (const field of document.getElementsByName("once")) field.value = once;
}

async function post(form) {
  try {
    const response = await fetch(form.getAttribute("action"), {
      method: "POST",
      headers: { Accept: "application/json" },
      body: new URLSearchParams(new FormData(form)),
      signal: AbortSignal.timeout(30000),
    });
    const reply = await response.json();
    if (response.ok) renewOnce();
    if (response.ok && !reply.location) form.reset();
    if (typeof reply.message !== "string" && (reply.location || reply.message)) return reply;
    return { message: { tone: "failed", title: "The action was refused", text: reply.message ?? `Error ${response.status}` } };
  } catch {
    const text = "It may or may not have been carried out. Look at the page before you try again.";
    return { message: { tone: "failed", title: "No answer came to the action", text } };
  }
}

addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (message.contains(button)) message.hidden = true;
  if (!button?.hasAttribute("popovertarget")) return;
  event.preventDefault();
  if (dialog.contains(button)) dialog.close();
  else confirm(button.getAttribute("popovertarget"));
});

addEventListener("refreshed", () => {
  const copy = dialog.open && dialog.querySelector("form");
  if (copy) copy.querySelector(".changed").hidden = revisionIn(copy) === revisionIn(document.getElementById(opened));
});

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (document.body.ariaBusy) return;
  document.body.ariaBusy = "true";
  message.hidden = true;
  // The second half of a double tap would spend an attempt, or hit the form that moved up.
  const armed = pause(DOUBLE_TAP);
  const reply = await post(form);
  if (reply.location) return location.assign(reply.location);
  // The next action must carry the revision that this one has led to.
  await Promise.race([refresh(), pause(2000)]);
  dialog.close();
  tell(reply.message, form);
  await armed;
  document.body.ariaBusy = null;
});

addEventListener("pageshow", (event) => {
  document.body.ariaBusy = null;
  if (event.persisted) dialog.close();
});
