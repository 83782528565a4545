// Says why a request of the page failed. htmx shows nothing of an answer that is an error.
"use strict";

const failureNotice = document.getElementById("request-failure");

function showFailure(text) {
  failureNotice.textContent = text;
  failureNotice.hidden = !text;
}

const fileInputs = (element) => [...element.querySelectorAll("input[type=file]")].filter((input) => input.files.length);

function causeOfAnswer({ status, responseText }) {
  const cause = new DOMParser().parseFromString(responseText, "text/html").getElementById("cause");
  if (cause) return cause.textContent.trim();
  if (status === 413) return "The web server, or a proxy in front of Nodeyard, refused the request as too large (HTTP 413). Send a smaller file, or raise the proxy's limit.";
  if (status >= 502 && status <= 504) return `Nodeyard does not answer its proxy (HTTP ${status}).`;
  return `The request failed with HTTP ${status}. If Nodeyard is behind a proxy, look in the proxy's log.`;
}

// A browser refuses to send a file that was saved again after it was chosen, and reports a network error.
async function causeOfSilence(element) {
  for (const { files: [file] } of fileInputs(element)) {
    try {
      await file.slice(0, 1).arrayBuffer();
    } catch {
      return `${file.name} has changed or moved since you chose it. Choose the file again.`;
    }
  }
  return "Nodeyard does not answer.";
}

document.addEventListener("htmx:afterRequest", async ({ detail: { successful, xhr, elt, requestConfig } }) => {
  if (successful) return showFailure("");
  const cause = xhr.status ? causeOfAnswer(xhr) : await causeOfSilence(elt);
  showFailure(requestConfig.verb === "get" ? `${cause} This page may be out of date.` : cause);
});

// A server may close the connection in the middle of an upload that is too large, and its answer is then lost.
document.addEventListener("htmx:beforeRequest", (event) => {
  const input = fileInputs(event.detail.elt).find(({ files, dataset }) => files[0].size > Number(dataset.maxBytes));
  if (!input) return;
  event.preventDefault();
  showFailure(`${input.files[0].name} is larger than ${input.dataset.maxBytes / 2 ** 20} MiB. Split the file.`);
});
