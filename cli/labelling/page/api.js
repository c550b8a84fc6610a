// Talks to the server, holds what it last said, and keeps a label until the server has it.

import { ask, el, field } from "./dom.js";

const SECONDS_TO_ANSWER = 15;
const SECONDS_TO_RETRY = 1.5;

/** `project` has the labels, and `state` the counts and the model. `events` fires "state" and "labels". */
export const session = { who: localStorage.getItem("textclf-name"), project: null, labels: new Map(), state: null };
export const events = new EventTarget();

/** The server said no, and would say so again. */
export class Refusal extends Error {}

let alertIsAboutTheConnection = false;
let askingForToken = null;

export function showAlert(message, isAboutTheConnection = false) {
  const alert = document.getElementById("alert");
  alert.textContent = message;
  alert.hidden = !message;
  alertIsAboutTheConnection = isAboutTheConnection;
}

async function request(path, body, seconds = SECONDS_TO_ANSWER) {
  const headers = { "Content-Type": "application/json" };
  const token = sessionStorage.getItem("textclf-token");
  if (token) headers.Authorization = `Bearer ${token}`;
  if (session.project) headers["Textclf-Project"] = session.project.id;
  const options = { method: body ? "POST" : "GET", headers, signal: AbortSignal.timeout(1000 * seconds) };
  const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
  const response = await fetch(`api/${path}`, { ...options, body: JSON.stringify(body, wellFormed) }).catch(() => {
    throw new Error("The connection is lost.");
  });
  if (response.ok) return response;
  const { detail = `The server failed, with status ${response.status}.` } = await response.json().catch(() => ({}));
  if (response.status === 401) {
    askingForToken ??= askForToken(detail);
    await askingForToken;
    askingForToken = null;
    return request(path, body, seconds);
  }
  throw response.status === 413 || response.status === 422 ? new Refusal(detail) : new Error(detail);
}

function askForToken(title) {
  const input = el("input", { name: "token", type: "password", required: true, pattern: "[ -~]+" });
  const fields = field("Token", input, "The value of TEXTCLF_TOKEN where the page was started.");
  const submit = ({ token }) => sessionStorage.setItem("textclf-token", token.trim());
  return ask({ title, fields, action: "Open", submit, isRequired: true });
}

export async function call(path, body) {
  const reply = await (await request(path, body)).json();
  const changed = reply.state.changes !== session.state?.changes;
  if (path === "project") {
    const isNew = JSON.stringify(outline(reply)) !== JSON.stringify(session.project && outline(session.project));
    session.project = reply;
    session.labels = new Map(reply.labels.map((label) => [label.id, label]));
    if (isNew) events.dispatchEvent(new Event("labels"));
  } else if (changed) {
    await call("project");
  }
  session.state = reply.state;
  events.dispatchEvent(new Event("state"));
  if (alertIsAboutTheConnection && !heldAnswers().length) showAlert("");
  return reply;
}

const outline = (project) => [
  project.multi_label,
  project.labels.map(({ id, name, description }) => [id, name, description]),
];

/** A change, in this person's name. */
export const post = (path, body = {}) => call(path, { who: session.who, ...body });

export const labelName = (id) => session.labels.get(id)?.name ?? "a label that was merged";

/** Tries until the server answers, and says so meanwhile. */
export async function persistently(attempt, reassurance = "") {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      showAlert(`${error.message} ${reassurance} Trying again…`, true);
      await new Promise((resolve) => setTimeout(resolve, 1000 * SECONDS_TO_RETRY));
    }
  }
}

const outbox = () => `textclf-answer ${session.project.id} `;
const heldAnswers = () => Object.keys(localStorage).filter((key) => key.startsWith(outbox()));

/** It is kept in the browser until the server has it on disk, and so outlasts a reload too. */
export function sendAnswer(answer) {
  const request = crypto.getRandomValues(new BigUint64Array(2)).join("-");
  localStorage.setItem(outbox() + request, JSON.stringify({ ...answer, who: session.who, request }));
  return sendHeldAnswers();
}

export async function sendHeldAnswers() {
  for (const key of heldAnswers()) {
    const answer = JSON.parse(localStorage.getItem(key));
    try {
      if (answer) await persistently(() => call("answers", answer), "Your label is held here until it can be saved.");
    } finally {
      localStorage.removeItem(key);
    }
  }
}

export async function download(suffix) {
  const href = URL.createObjectURL(await (await request(`download/${suffix}`, undefined, 600)).blob());
  el("a", { href, download: `${session.project.name}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
