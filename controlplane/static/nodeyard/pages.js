// What HTML and htmx cannot say. Without scripts every page still works, but needs reloading.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Steps open and close as the run moves on, until the reader has touched them.
const touched = new WeakSet();
const reported = new WeakSet();

function arrangeSteps() {
  for (const step of all(".step")) {
    const { state, open } = step.querySelector("[data-state]").dataset;
    if (state === "failed" && !reported.has(step)) {
      reported.add(step);
      step.open = true;
      all(".log", step).forEach(scrollToEnd);
      step.scrollIntoView({ block: "nearest" });
    } else if (!touched.has(step)) {
      step.open = open === "yes";
    }
  }
}

for (const type of ["click", "focusin", "wheel"]) {
  document.addEventListener(type, ({ target }) => {
    const step = target.closest?.(type === "wheel" ? ".log" : ".step")?.closest(".step");
    if (step) touched.add(step);
  }, { passive: true });
}

// A log follows its end, unless the reader has scrolled up.
let held = new Set();

function scrollToEnd(log) {
  if (!log.querySelector(".linked, .match")) log.scrollTop = log.scrollHeight;
}

document.addEventListener("htmx:beforeSwap", () => {
  held = new Set(all(".step[open] .log").filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight > 8));
});

document.addEventListener("htmx:afterSwap", () => {
  arrangeSteps();
  all(".step[open] .log").filter((log) => !held.has(log)).forEach(scrollToEnd);
});

document.addEventListener("toggle", ({ target }) => {
  if (target.open) all(".log", target).filter((log) => !log.scrollTop).forEach(scrollToEnd);
}, true);

// Ticked rows. A list that refreshes itself holds still while some are.
const ticks = () => all("#selection td.pick input");

function showSelection({ target } = {}) {
  const [every, output] = [document.getElementById("select-all"), document.querySelector("#selection output")];
  if (!every) return;
  if (target === every) ticks().forEach((box) => { box.checked = every.checked; });
  const count = ticks().filter((box) => box.checked).length;
  every.checked = count === ticks().length;
  every.indeterminate = count > 0 && !every.checked;
  output.value = count ? `${count} selected` : output.defaultValue;
  all("#selection button").forEach((button) => { button.disabled = !count; });
}

document.addEventListener("change", showSelection);
document.addEventListener("htmx:afterSwap", () => showSelection());
window.addEventListener("pageshow", () => showSelection()); // Back restores the ticks without a change event
for (const type of ["htmx:beforeRequest", "htmx:beforeSwap"]) {
  document.addEventListener(type, (event) => {
    if (ticks().some((box) => box.checked)) event.preventDefault();
  });
}

// A preview is of one file, its options and its mapping. The mapping's questions are of the file alone.
document.getElementById("import")?.addEventListener("change", ({ target }) => {
  document.getElementById(target.type === "file" ? "preview" : "outcome")?.replaceChildren();
});

// A link to something that is folded away unfolds it.
function unfold(element) {
  for (let fold = element; (fold = fold?.closest("details")); fold = fold.parentElement) {
    fold.open = true;
    touched.add(fold);
  }
}

function showLinked() {
  const linked = document.getElementById(location.hash.slice(1));
  unfold(linked);
  linked?.scrollIntoView({ block: "nearest" });
  return linked;
}

window.addEventListener("hashchange", showLinked);

// "/" goes to the page's search.
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[role=search] input:not([type=hidden])");
  if (event.key === "/" && search && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

arrangeSteps();
showLinked();
document.querySelector("[aria-invalid=true]")?.focus();
