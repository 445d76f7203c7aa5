// The pages are whole without this. It follows Buildbot's links, copies commands, and keeps live pages live.
"use strict";

const MAX_LINES = 5000;
const sleep = (seconds) => new Promise((done) => setTimeout(done, seconds * 1000));

// The server never sees what follows the #.
function followBuildbotLink() {
  if (/^#(\/|builders)/.test(location.hash)) {
    location.replace(new URL("find?q=" + encodeURIComponent(location.hash), document.baseURI));
  }
}

function offerCopies() {
  for (const button of document.querySelectorAll(".copy")) {
    button.hidden = false;
    button.onclick = async () => {
      const command = button.previousElementSibling;
      getSelection().selectAllChildren(command);
      await navigator.clipboard?.writeText(command.textContent);
      button.textContent = navigator.clipboard ? "Copied" : "Selected";
    };
  }
}

// Null while the tab is hidden or the server is away.
async function load(address) {
  const reply = document.hidden ? null : await fetch(address).catch(() => null);
  const text = reply?.ok && (await reply.text().catch(() => null));
  return text ? new DOMParser().parseFromString(text, "text/html") : null;
}

async function refresh() {
  const main = document.querySelector("main");
  const isInUse = () =>
    main.querySelector("details[open], :focus-visible") || !getSelection().isCollapsed;
  while (main.dataset.refresh) {
    await sleep(main.dataset.refresh);
    const page = isInUse() ? null : await load(location.href);
    if (!page || isInUse()) continue;
    const [fresh, offsets] = [page.querySelector("main"), [...main.querySelectorAll(".scroll")].map((it) => it.scrollLeft)];
    main.replaceChildren(...fresh.childNodes);
    main.querySelectorAll(".scroll").forEach((it, place) => (it.scrollLeft = offsets[place] ?? 0));
    main.dataset.refresh = fresh.dataset.refresh ?? "";
    document.title = page.title;
    offerCopies();
  }
}

async function tail(log) {
  const toEnd = () => scrollTo(0, document.body.scrollHeight);
  if ("follow" in log.dataset) toEnd();
  for (let wait = 1; ; ) {
    await sleep(wait);
    // The last line may have been unfinished. After a flood, only the end is worth showing.
    const last = Number(log.lastElementChild?.id.slice(1) ?? 1);
    const page = await load(log.dataset.live + (wait ? "&from=" + last : "&line=" + Number.MAX_SAFE_INTEGER));
    const fresh = page?.getElementById("log");
    if (!fresh) {
      wait = 3;
      continue;
    }
    const wasAtEnd = innerHeight + scrollY >= document.body.scrollHeight - 80;
    const isBehind = page.querySelector("#after a");
    fresh.querySelector(".cause")?.classList.remove("cause");
    if (wait) log.lastElementChild?.remove();
    else log.replaceChildren();
    log.append(...fresh.children);
    document.getElementById("after").replaceWith(page.getElementById("after"));
    if (wasAtEnd) {
      while (log.childElementCount > MAX_LINES) log.firstElementChild.remove();
      toEnd();
    }
    // Someone who has scrolled up keeps what they are reading, and the link to the later lines.
    if (isBehind ? !wasAtEnd : !fresh.dataset.live) return;
    wait = isBehind && wait ? 0 : 1;
  }
}

followBuildbotLink();
addEventListener("hashchange", followBuildbotLink);
offerCopies();
refresh();
document.querySelectorAll("#log[data-tail]").forEach(tail);
