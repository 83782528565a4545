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
  log.scrollTop = log.scrollHeight;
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

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  document.getElementById("offline").hidden = Boolean(detail.successful);
});

function watchSelection(form) {
  const boxes = all("[name=nodes], [name=hardware]", form);
  const every = form.querySelector("#select-all");
  const output = form.querySelector("output");
  const update = ({ target }) => {
    if (target === every) boxes.forEach((box) => { box.checked = every.checked; });
    const count = boxes.filter((box) => box.checked).length;
    every.checked = count === boxes.length;
    every.indeterminate = count > 0 && count < boxes.length;
    output.value = count ? `${count} selected` : output.defaultValue;
    all("button", form).forEach((button) => { button.disabled = !count; });
  };
  form.addEventListener("change", update);
  window.addEventListener("pageshow", update); // Back restores the ticks without a change event
}

all("#selection").forEach(watchSelection);
arrangeSteps();
document.querySelector("[aria-invalid=true]")?.focus();
