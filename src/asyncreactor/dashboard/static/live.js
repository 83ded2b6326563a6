// Keeps a page that has `data-live` up to date. Everything else works without this script.

let shown = document.querySelector("main").outerHTML;

function isInUse(main) {
  return (
    document.hidden ||
    main.querySelector(":popover-open, :is(input, select, textarea):focus, :active") ||
    [...main.querySelectorAll("textarea")].some((field) => field.value) ||
    !getSelection().isCollapsed
  );
}

function replace(main, fresh) {
  const twinOf = (element) => fresh.querySelector(`#${CSS.escape(element.id)}`) ?? {};
  for (const details of main.querySelectorAll("details[id]")) twinOf(details).open = details.open;
  const scrolled = [...main.querySelectorAll(".scroll[id]")].map((box) => [box, box.scrollLeft]);
  const focusable = (root) => [...root.querySelectorAll("a, button, summary")];
  const focused = focusable(main).indexOf(document.activeElement);
  const label = document.activeElement.textContent;
  main.replaceWith(fresh);
  for (const [box, left] of scrolled) twinOf(box).scrollLeft = left;
  const successor = focusable(fresh)[focused];
  if (successor?.textContent === label) successor.focus({ preventScroll: true });
}

async function refresh(main) {
  const response = await fetch(main.dataset.live, { signal: AbortSignal.timeout(30000) });
  if (!response.ok || response.redirected) throw new Error(`status ${response.status}`);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (fresh.outerHTML !== shown && !isInUse(main)) {
    shown = fresh.outerHTML;
    replace(main, fresh);
  }
}

async function follow() {
  for (let main; (main = document.querySelector("main[data-live]")); ) {
    await new Promise((resolve) => setTimeout(resolve, main.dataset.every));
    if (isInUse(main)) continue;
    document.getElementById("stale").hidden = await refresh(main).then(() => true, () => false);
  }
}

// A double click on "Run again" must not start two runs.
addEventListener("submit", (event) => {
  if (event.target.method === "post" && event.submitter) event.submitter.disabled = true;
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("button:disabled")) button.disabled = false;
});

follow();
