// What each entry of the browser's history showed, so that Back and Forward return to it.

/**
 * A page keeps its own things in a WeakMap, by visit. link is the address of the link that had the focus.
 * @typedef {{ top: number, link?: string | null }} Visit
 */

const kept = 20;

/** @type {Map<number, Visit>} */
const visits = new Map();

/** @type {Visit} */
let current = { top: 0 };

export const visit = () => current;

export const forgetVisits = () => visits.clear();

// arrive notes the place on the page that is being left, and turns to the visit of the present entry.
export function arrive() {
  current.top = scrollY;
  current.link = document.activeElement?.closest("main a")?.getAttribute("href");
  const id = history.state?.visit ?? Math.random();
  history.replaceState({ visit: id }, "");
  current = visits.get(id) ?? { top: 0 };
  visits.delete(id);
  visits.set(id, current);
  for (const old of [...visits.keys()].slice(0, -kept)) visits.delete(old);
}

/**
 * returnToPlace scrolls to where the visit was left. A page that is still loading may be too short for
 * that, so it tries again as the page grows, until the reader moves.
 * @param {HTMLElement} main @param {AbortSignal} signal
 */
export function returnToPlace(main, signal) {
  const { top, link } = current;
  const growth = new ResizeObserver(place);
  const stop = () => growth.disconnect();
  function place() {
    scrollTo(0, top);
    const followed = [...main.querySelectorAll("a")].find((a) => a.getAttribute("href") === link);
    followed?.focus({ preventScroll: true });
    if (scrollY >= top - 1 && (followed || !link)) stop();
  }
  growth.observe(main);
  signal.addEventListener("abort", stop);
  for (const move of ["wheel", "pointerdown", "keydown"]) addEventListener(move, stop, { signal, passive: true });
  place();
}

// showAgain loads the present page afresh.
export function showAgain() {
  history.replaceState(null, "");
  dispatchEvent(new HashChangeEvent("hashchange"));
}

history.scrollRestoration = "manual";
