// Keeps the page up to date, and says so when it cannot. Pages also work without scripts.

// Together these keep the news of an outage under five seconds.
const PAUSE = 1000;
const PING_PATIENCE = 3500;
const PAGE_PATIENCE = 30000;

const main = document.querySelector("main");
const banner = document.getElementById("outage");
const problems = { ping: "", page: "" };
let readAt = Date.now();
let triedAt = readAt;
let latest = 0;

class Refusal extends Error {}

async function get(address, patience) {
  // Given the choice, the dashboard answers with a page and refuses in JSON.
  const headers = { Accept: "application/json", "X-Refresh": "1" };
  const response = await fetch(address, { headers, redirect: "manual", signal: AbortSignal.timeout(patience) });
  if (response.ok) return response.text();
  if (response.type === "opaqueredirect" || [401, 403].includes(response.status)) {
    throw new Refusal("You are no longer let in. Reload the page to log in.");
  }
  const { message } = await response.json().catch(() => ({}));
  throw new Refusal(message ? sentence(message) : `The dashboard's server answers with error ${response.status}.`);
}

function sentence(text) {
  return text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
}

function problemOf(error) {
  return error instanceof Refusal ? error.message : "The dashboard's server does not answer.";
}

function showProblem() {
  const problem = problems.ping || problems.page;
  const [what, age] = banner.children;
  const seconds = Math.round((Date.now() - readAt) / 1000);
  const length = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  const figures = `What you see is ${length} old, from ${new Date(readAt).toLocaleTimeString()}.`;
  if (what.textContent !== problem) what.textContent = problem;
  age.textContent = `${"blank" in main.dataset ? "" : figures} This page keeps trying.`;
  banner.hidden = !problem;
}

// What the user has typed, chosen or opened is theirs.
const callbacks = {
  beforeNodeMorphed: (old, fresh) =>
    !(old.matches?.("input:not([type=hidden]), [name=once], select, textarea, .problem") && old.name === fresh.name),
  beforeAttributeUpdated: (name) => name !== "open",
};

export async function refresh() {
  if (!main.dataset.every) return;
  const turn = ++latest;
  const began = Date.now();
  const [text, problem] = await get(location.href, PAGE_PATIENCE).then(
    (text) => [text, ""],
    (error) => ["", problemOf(error)],
  );
  if (turn !== latest) return;
  const fresh = new DOMParser().parseFromString(text, "text/html");
  const content = fresh.querySelector("body[data-ping] > main");
  problems.page = problem || (content ? "" : "Something other than the dashboard answers. Reload the page.");
  triedAt = Date.now();
  if (content) {
    if ("blank" in main.dataset) return location.reload();
    Idiomorph.morph(main, content, { callbacks });
    readAt = began;
    dispatchEvent(new Event("refreshed"));
  }
  showProblem();
}

async function ping() {
  const wasDown = problems.ping;
  problems.ping = await get(document.body.dataset.ping, PING_PATIENCE).then(() => "", problemOf);
  if (wasDown && !problems.ping && main.dataset.every) {
    problems.page ||= wasDown; // What is on the page is still old.
    refresh();
  }
  showProblem();
}

async function repeat(work) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
    if (!document.hidden) await work();
  }
}

function showMostInterestingNode() {
  const boxes = [...main.querySelectorAll("[data-interest]")];
  if (!boxes.length) return;
  const box = boxes.reduce((best, each) => (each.dataset.interest > best.dataset.interest ? each : best));
  const [node, canvas] = [box, box.closest(".canvas")].map((each) => each.getBoundingClientRect());
  if (node.right > canvas.right) box.closest(".canvas").scrollLeft += node.x - canvas.x - (canvas.width - node.width) / 2;
}

// After Back, a browser would show the controls as they were left, and not as they chose the rows.
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  for (const form of document.querySelectorAll("form:not([method])")) form.reset();
  refresh();
});

showMostInterestingNode();
repeat(ping);
repeat(() => !problems.ping && Date.now() - triedAt >= (problems.page ? PAUSE : main.dataset.every) && refresh());
setInterval(showProblem, PAUSE);
