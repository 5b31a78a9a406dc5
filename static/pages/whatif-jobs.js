// Forecasts, sizings and tunings. htmx sends the request, and this reads the reply, which is a stream of JSON lines:
// {"progress": 0.4} many times, then {"html": "..."}.
// By default a user may run one at a time, so they take turns. The forecast starts by itself, and after each edit.
import { isAnswer } from "../core/fragments.js";
import "./whatif-parts.js";

const LOST = "The connection was lost before it ended.";
const OUTDATED = "The scenario has changed since this ran.";
const BUSY = "Waiting for other forecasts to end…";
// Each run starts a process, so the forecast waits for a pause in the typing.
const PAUSE_MS = 600;
const RETRY_MS = 1500;

function lastMessage(stream) {
  // What follows the last line break is a line that has not fully arrived.
  const line = stream.split("\n").at(-2);
  return line ? JSON.parse(line) : {};
}

// The jobs that are asked for and have not ended, in order.
const wanted = new Set();
let running = null;
let timer = null;

function startNext() {
  // A tab in the background leaves the forecasts to those who are looking.
  if (running || document.hidden) return;
  [running = null] = wanted;
  if (running) htmx.trigger(running.element, "start");
}

function startNextIn(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(startNext, delayMs);
}

class Job {
  constructor(element) {
    this.element = element;
    this.result = document.getElementById(`${element.dataset.job}-result`);
    this.bar = element.querySelector("progress");
    this.status = element.querySelector("[role=status]");
    this.button = element.querySelector("[data-run]");
    this.isAutomatic = element.dataset.job === "forecast";

    this.button.addEventListener("click", () => this.want(0));
    element.querySelector("[data-cancel]").addEventListener("click", () => this.stop("Cancelled."));
    element.addEventListener("htmx:beforeSend", ({ detail }) => this.followProgress(detail.xhr));
    element.addEventListener("htmx:afterRequest", ({ detail }) => this.onEnd(detail.xhr));
    this.result.addEventListener("htmx:beforeSwap", ({ detail }) => this.unwrap(detail));
    this.result.addEventListener("outdated", () => this.onOutdated());
  }

  want(delayMs) {
    wanted.add(this);
    this.bar.value = 0;
    this.show(running ? BUSY : "");
    startNextIn(delayMs);
  }

  stop(why) {
    wanted.delete(this);
    if (running === this) {
      running = null;
      htmx.trigger(this.element, "htmx:abort");
      startNextIn(0);
    }
    this.show(why);
  }

  show(status) {
    this.status.textContent = status;
    this.button.disabled = wanted.has(this);
    this.element.classList.toggle("running", wanted.has(this));
  }

  followProgress(xhr) {
    xhr.addEventListener("progress", () => {
      const progress = xhr.status === 200 ? lastMessage(xhr.responseText).progress : undefined;
      if (progress === undefined) return;
      this.bar.value = progress;
      this.show("");
    });
  }

  unwrap(detail) {
    // Any other status comes with a message in plain HTML.
    if (detail.xhr.status !== 200) return;
    const message = lastMessage(detail.serverResponse);
    detail.serverResponse = message.html;
    detail.shouldSwap = Boolean(message.html) && !message.busy;
  }

  onEnd(xhr) {
    if (running !== this) return;
    running = null;
    const message = xhr.status === 200 ? lastMessage(xhr.responseText) : { html: isAnswer(xhr) && xhr.responseText };
    if (message.busy || (this.isAutomatic && !isAnswer(xhr))) {
      this.show(message.busy ? BUSY : `${LOST} Trying again…`);
      startNextIn(RETRY_MS);
    } else {
      this.stop(message.html ? "" : LOST);
      startNextIn(0);
    }
  }

  onOutdated() {
    const hasRun = wanted.has(this) || this.result.childElementCount > 0;
    this.stop(hasRun ? OUTDATED : "");
    if (this.isAutomatic) this.want(PAUSE_MS);
    else startNextIn(PAUSE_MS);
  }
}

const jobs = [...document.querySelectorAll(".job")].map((element) => new Job(element));

document.addEventListener("visibilitychange", startNext);
// On the window, this runs after htmx has read the page.
addEventListener("DOMContentLoaded", () => jobs.find((job) => job.isAutomatic).want(0));
