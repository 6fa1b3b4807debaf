"use strict";

// The server renders everything. This script only moves parts of its pages into place.

const byId = (id) => document.getElementById(id);
const parse = (text) => new DOMParser().parseFromString(text, "text/html");
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// The reply as a page, or null if the server does not answer. An ended session shows the sign-in.
function request(url, body, { onProgress, signal } = {}) {
  return new Promise((resolve) => {
    const call = new XMLHttpRequest();
    call.open(body ? "POST" : "GET", url);
    call.timeout = body ? 0 : 10_000;
    if (onProgress) call.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    signal?.addEventListener("abort", () => call.abort());
    call.onloadend = () => {
      if (call.status === 401) return location.reload();
      const isDown = [0, 502, 503, 504].includes(call.status);
      if (!signal?.aborted) byId("offline").hidden = !isDown;
      resolve(isDown ? null : { page: parse(call.responseText), url: call.responseURL });
    };
    call.send(body);
  });
}

const contentOf = (reply) => (reply.page.getElementById("problem") ?? reply.page.querySelector("main") ?? reply.page.body).childNodes;

// Resolves when the job has ended without making a version.
async function followJob(url) {
  for (; ; await pause(300)) {
    const reply = await request(url);
    if (!reply) continue;
    const job = reply.page.getElementById("job");
    if (!job) return new Promise(() => location.assign(reply.url));
    if (job.innerHTML !== byId("job").innerHTML) byId("job").replaceChildren(...job.cloneNode(true).childNodes);
    if (!("active" in job.dataset)) return;
  }
}

async function keepFresh(part) {
  for (;;) {
    await pause(2000);
    const fresh = (await request(location.href))?.page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
  }
}

function trainingData(form) {
  const data = new FormData(form);
  const chosen = [...form.querySelectorAll("[data-field]")].filter((select) => select.value);
  const fields = Object.fromEntries(chosen.map((select) => [JSON.parse(select.dataset.field), select.value]));
  if (chosen.length) data.set("options", JSON.stringify({ fields }));
  return data;
}

function setUpTraining(form) {
  let previewing = new AbortController();
  form.addEventListener("change", async (event) => {
    if (!form.elements.file.files.length || !event.target.matches("[type=file], #target, [data-field], #reading *")) return;
    previewing.abort();
    const { signal } = (previewing = new AbortController());
    if (event.target.type === "file") byId("preview").textContent = "Reading the file…";
    const reply = await request(form.dataset.preview, trainingData(form), { signal });
    if (signal.aborted || !reply) return;
    const focused = document.activeElement.id;
    byId("preview").replaceChildren(...contentOf(reply));
    if (focused) byId(focused)?.focus();
  });
  form.addEventListener("click", (event) => {
    if (!("target" in event.target.dataset)) return;
    byId("target").value = event.target.dataset.target.replace(/\s+/g, " ");
    byId("target").dispatchEvent(new Event("change", { bubbles: true }));
    byId("target").focus();
  });
  // The page stays, so that a failed job finds the form and its file as they were.
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (byId("start").disabled) return;
    byId("start").disabled = true;
    byId("job").replaceChildren();
    const [bar, address] = [byId("upload"), location.href];
    bar.hidden = false;
    const reply = await request(form.action, trainingData(form), { onProgress: (share) => (bar.value = share) });
    bar.hidden = true;
    byId("job").scrollIntoView({ block: "nearest" });
    if (reply?.page.querySelector("#train, #error")) {
      byId("job").replaceChildren(...contentOf(reply));
    } else if (reply) {
      history.replaceState(null, "", reply.url);
      await followJob(reply.url);
      history.replaceState(null, "", address);
      form.elements.token.value += "+";
    }
    byId("start").disabled = false;
  });
}

// Answers live in the history, so that Back shows them again without posting anything.
function setUpTrial(section) {
  const blank = section.innerHTML;
  const restore = () => (section.innerHTML = history.state?.trial ?? blank);
  if (history.state?.trial) restore();
  addEventListener("popstate", restore);
  section.addEventListener("submit", async (event) => {
    event.preventDefault();
    const reply = await request(location.pathname, new URLSearchParams(new FormData(event.target)));
    if (!reply) return;
    history.pushState({ trial: (reply.page.getElementById("try") ?? reply.page.body).innerHTML }, "", "#try");
    restore();
    (section.querySelector("[aria-invalid]") ?? section.querySelector("#answer, .warning"))?.focus();
  });
}

async function checkFile(event) {
  if (event.submitter.id !== "check") return;
  event.preventDefault();
  byId("checked").textContent = "Checking…";
  const reply = await request(event.submitter.formAction, new FormData(event.target));
  byId("checked").replaceChildren(...(reply ? contentOf(reply) : []));
}

document.addEventListener("click", (event) => {
  const { control, field, copy } = event.target.dataset;
  if (control) {
    const kind = [...document.querySelectorAll("select[data-field]")].find((select) => select.dataset.field === field);
    const element = (control === "fields" && kind) || byId(control);
    if (!element) return;
    event.preventDefault();
    element.closest("details")?.setAttribute("open", "");
    element.focus();
  } else if (copy) {
    byId(copy).select();
    document.execCommand("copy"); // unlike the clipboard API, this also works over plain HTTP
    event.target.textContent = "Copied";
  }
});

if (byId("train")) setUpTraining(byId("train"));
if (byId("try")) setUpTrial(byId("try"));
if (document.querySelector("#job[data-active]")) followJob(location.href);
if (byId("overview")) keepFresh(byId("overview"));
byId("file-form")?.addEventListener("submit", checkFile);
