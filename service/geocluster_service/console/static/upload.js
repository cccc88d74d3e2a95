// From a dropped or chosen file to an index that serves.

import { call } from "./api.js";
import { $, report, reporting } from "./page.js";

const POLL_MILLISECONDS = 200;

/** `built(name)` is called once an index serves. */
export function watchForFiles(built) {
  let file;

  function offer(chosen) {
    if (!chosen) return;
    if (!$("job").hidden) return report(new Error("Wait for this build to end, or cancel it."));
    file = chosen;
    $("build").reset();
    $("file-name").textContent = file.name;
    $("name").value = nameFor(file);
    noteReplacement();
    $("build-dialog").showModal();
  }

  $("choose").onclick = () => $("file").click();
  $("file").onchange = () => {
    offer($("file").files[0]);
    $("file").value = "";
  };
  document.ondragover =
    document.ondragleave =
    document.ondrop =
      (event) => {
        event.preventDefault();
        document.body.classList.toggle("dragging", event.type === "dragover");
        if (event.type === "drop") offer(event.dataTransfer.files[0]);
      };

  $("name").oninput = noteReplacement;
  $("dismiss").onclick = () => $("build-dialog").close();
  $("build").onsubmit = reporting(async () => {
    // Most failures name an option that would cure them, so the form comes back as it was.
    const job = await build(file, new FormData($("build"))).catch((error) => ({
      error: { detail: error.message },
    }));
    $("job").hidden = true;
    if (job.status === "succeeded") await built(job.index);
    if (job.error) {
      note(job.error.detail, "wrong");
      $("build-dialog").showModal();
    }
  });
}

function nameFor(file) {
  const stem = file.name.replace(/\.[^.]*$/, "");
  return (
    stem
      .replace(/[^\w.-]+/g, "-")
      .replace(/^[_.-]+/, "")
      .slice(0, 64) || "shapes"
  );
}

function note(text, className = "") {
  Object.assign($("build-note"), { textContent: text, className });
}

function noteReplacement() {
  const taken = [...$("index").options].some(({ value }) => value === $("name").value);
  note(taken ? "An index has this name. The file will replace it, as a new version." : "");
}

/** The job, once it has ended. */
async function build(file, options) {
  const body = new FormData();
  body.append("file", file);
  report(null);
  $("job").hidden = false;
  $("cancel").hidden = true;
  $("stage").textContent = `${file.name}: uploading`;
  $("progress").removeAttribute("value");
  let job = await call(`index?${new URLSearchParams(options)}`, { method: "POST", body });
  $("cancel").hidden = false;
  $("cancel").onclick = reporting(() => call(`jobs/${job.id}`, { method: "DELETE" }));
  while (!job.finished) {
    $("stage").textContent = `${file.name}: ${job.stage ?? job.status}`;
    $("progress").value = job.progress;
    await new Promise((wake) => setTimeout(wake, POLL_MILLISECONDS));
    job = await call(`jobs/${job.id}`);
  }
  return job;
}
