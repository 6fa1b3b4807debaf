"use strict";

const PREVIEW_BYTES = 1 << 20;

// Only the start of a large text file is sent, cut at the end of a line.
async function startOf(file) {
  if (file.size <= PREVIEW_BYTES || !/\.(csv|tsv|txt|jsonl|ndjson)$/i.test(file.name)) return file;
  const bytes = new Uint8Array(await file.slice(0, PREVIEW_BYTES).arrayBuffer());
  return file.slice(0, bytes.lastIndexOf(10) + 1);
}

function previewUploads(form) {
  form.addEventListener("change", async (event) => {
    const [file] = form.elements.file.files;
    if (!file || !event.target.matches("[type=file], details *")) return;
    const data = new FormData(form);
    data.set("file", await startOf(file), file.name);
    data.delete("model");
    const reply = await fetch(form.dataset.preview, { method: "POST", body: data });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    document.getElementById("preview").replaceChildren(...(page.querySelector("main") ?? page.body).children);
  });
  form.addEventListener("click", (event) => {
    if (!("target" in event.target.dataset)) return;
    form.querySelector("[name=target]").value = event.target.dataset.target;
    form.querySelector("[name=target]").focus();
  });
}

async function followJob() {
  const reply = await fetch(location.href).catch(() => null);
  if (reply && reply.status !== 503) {
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const job = page.querySelector("#job[data-active]");
    if (!job) return location.replace(reply.url);
    document.getElementById("job").replaceWith(job);
  }
  setTimeout(followJob, 300);
}

if (document.getElementById("train")) previewUploads(document.getElementById("train"));
if (document.querySelector("#job[data-active]")) followJob();
