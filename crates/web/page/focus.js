// Keeps the keyboard's place when a draw moves, disables or removes the element that has it.

const CONTROLS = "a, button, input, select, textarea, summary";

/** The focused element and its ancestors, each with its index. A dialog leaves it as it is, to come back to. */
let trail = /** @type {{element: HTMLElement, index: number}[]} */ ([]);

/** @param {() => void} draw */
export function keepingFocus(draw) {
  if (!document.querySelector("dialog[open]")) trail = trailOf(document.activeElement);
  draw();
  const active = document.activeElement;
  if (active !== document.body && !active?.matches(":disabled")) return;
  focusOn(document.querySelector("dialog[open]") ?? nearest());
}

/** @param {Element | null | undefined} element */
export function focusOn(element) {
  if (!(element instanceof HTMLElement)) return;
  if (!element.matches(`${CONTROLS}, [tabindex]`)) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/** @param {Element | null} element @returns {typeof trail} */
function trailOf(element) {
  if (!(element instanceof HTMLElement) || element === document.body) return [];
  const parent = element.parentElement;
  return [{ element, index: [...(parent?.children ?? [])].indexOf(element) }, ...trailOf(parent)];
}

/** What has taken the element's place, or else what held it. Never another control, which a second Enter would press. */
function nearest() {
  for (const [depth, { element }] of trail.entries()) {
    if (!element.checkVisibility() || element.matches(":disabled, :empty:not(input, textarea)")) continue;
    const gone = trail[depth - 1];
    const heir = gone && (element.children[gone.index] ?? element.lastElementChild);
    return heir?.checkVisibility() && !heir.matches(CONTROLS) ? heir : element;
  }
  return null;
}
