// Keeps pages fresh, and adds what HTML alone lacks. Every page works without it.
"use strict";

const REFRESH_MS = 2000;
const REFRESH_IN_AN_UPDATE_MS = 250;
const root = document.documentElement;
let isSubmitting = false;

// Before the first paint.
root.dataset.theme = localStorage.getItem("theme") ?? "";

const confirmation = () => document.querySelector("dialog");

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

/**
 * Makes a node like another and keeps what is alike, so that the focus, a selection or a click is never lost.
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  // A control that means something else now must not be pressed in the old one's place.
  if (old.nodeType !== Node.ELEMENT_NODE || !old.cloneNode().isEqualNode(fresh.cloneNode())) {
    old.replaceWith(fresh);
    return;
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, index) => (olds[index] ? morph(olds[index], child) : old.appendChild(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

async function refresh() {
  if (!document.hidden && !confirmation().open) {
    const response = await fetch(document.body.dataset.refresh, { headers: { Accept: "text/html" } }).catch(Response.error);
    const text = await response.text().catch(() => "");
    document.getElementById("offline").hidden = Boolean(response.ok && text);
    if (response.redirected) {
      // Leaving now would abandon a form that is on its way, such as the one that signs out.
      if (!isSubmitting) location.assign(response.url);
    } else if (response.ok && text && !confirmation().open) {
      const fresh = new DOMParser().parseFromString(text, "text/html");
      for (const part of document.querySelectorAll("[data-live]")) {
        const next = fresh.querySelector(`[data-live="${part.getAttribute("data-live")}"]`);
        if (next) morph(part, next);
      }
    }
  }
  const isUpdating = isSubmitting || document.querySelector(".phases .current");
  setTimeout(refresh, isUpdating ? REFRESH_IN_AN_UPDATE_MS : REFRESH_MS);
}

/** @param {SubmitEvent} event */
function askBeforeSubmitting(event) {
  const [form, button] = [/** @type {HTMLFormElement} */ (event.target), event.submitter];
  if (form.method === "dialog") return;
  const dialog = confirmation();
  const isConfirmed = dialog.returnValue === "yes";
  dialog.returnValue = "";
  if (isSubmitting) {
    event.preventDefault();
  } else if (button?.dataset.confirm && !isConfirmed) {
    event.preventDefault();
    document.getElementById("question").textContent = button.dataset.confirm;
    dialog.onclose = () => dialog.returnValue === "yes" && form.requestSubmit(button);
    dialog.showModal();
  } else {
    isSubmitting = true;
    root.classList.add("working");
    button?.setAttribute("aria-busy", "true");
  }
}

/** @param {HTMLTextAreaElement} editor */
function setUpEditor(editor) {
  const gutter = editor.previousElementSibling;
  const [line, column] = [Number(editor.dataset.line), Number(editor.dataset.column)];
  const numberLines = () => {
    const count = editor.value.split("\n").length;
    while (gutter.children.length > count) gutter.lastChild.remove();
    while (gutter.children.length < count) {
      gutter.append(Object.assign(document.createElement("div"), { textContent: gutter.children.length + 1 }));
    }
  };
  numberLines();
  editor.addEventListener("input", numberLines);
  editor.addEventListener("scroll", () => (gutter.scrollTop = editor.scrollTop));
  if (line) {
    const lines = editor.value.split("\n");
    // The compiler counts characters, and the editor UTF-16 units.
    const before = [...lines.slice(0, line - 1), [...(lines[line - 1] ?? "")].slice(0, column - 1).join("")].join("\n");
    const word = editor.value.slice(before.length).match(/^\w+|^.?/su)[0];
    const number = gutter.querySelectorAll("div")[line - 1];
    number?.classList.add("fault");
    editor.focus();
    editor.setSelectionRange(before.length, before.length + word.length);
    editor.scrollTop = (number?.offsetTop ?? 0) - editor.clientHeight / 2;
  }
}

addEventListener("submit", askBeforeSubmitting);
addEventListener("pageshow", () => {
  isSubmitting = false;
  root.classList.remove("working");
  document.querySelector("[aria-busy]")?.removeAttribute("aria-busy");
});
addEventListener("keydown", (event) => {
  const { form } = /** @type {HTMLInputElement} */ (event.target);
  const button = /** @type {HTMLElement} */ (form?.querySelector("[data-shortcut]"));
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button?.click();
});
addEventListener("change", (event) => {
  const field = /** @type {HTMLInputElement} */ (event.target);
  // A verdict is about the state that was chosen when it was asked for.
  document.getElementById(field.closest("[data-outdates]")?.getAttribute("data-outdates"))?.remove();
  if (field.name === "snapshot") field.form.state.value = "snapshot";
});
addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", switchTheme);
  document.getElementById("zone")?.setAttribute("value", Intl.DateTimeFormat().resolvedOptions().timeZone);
  document.querySelectorAll(".editor textarea").forEach(setUpEditor);
  if (document.body.dataset.refresh) setTimeout(refresh, REFRESH_IN_AN_UPDATE_MS);
  // Not a reload, which would send a form again.
  if (document.querySelector("[data-retry]")) setTimeout(() => location.replace(location.pathname + location.search), REFRESH_MS);
});
