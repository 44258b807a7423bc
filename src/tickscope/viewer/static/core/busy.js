/** Keeps `aria-busy` on the page for as long as anything is loading or moving. */

/** @type {Set<unknown>} */
const reasons = new Set(["start"]);

/**
 * @param {unknown} reason
 * @param {boolean} isBusy
 */
export function setBusy(reason, isBusy) {
  if (isBusy) reasons.add(reason);
  else reasons.delete(reason);
  const value = String(reasons.size > 0);
  if (document.body.ariaBusy !== value) document.body.ariaBusy = value;
}

/**
 * Returns a function that has `work` done before the next picture, however often it is called.
 * @param {(nowMs: number) => void} work
 */
export function oncePerFrame(work) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    setBusy(work, true);
    requestAnimationFrame((nowMs) => {
      isDue = false;
      try {
        work(nowMs);
      } finally {
        setBusy(work, isDue);
      }
    });
  };
}
