// The faults that would keep a person from reading or using the page, on a screen of this width.
(width) => {
  const faults = [];
  const report = (element, fault) => faults.push(`<${element.localName}> "${element.textContent.slice(0, 40)}" ${fault}`);
  const outside = (box) => box.width > 0 && (box.left < -1 || box.right > width + 1);
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  for (const element of document.body.querySelectorAll("*")) {
    if (!element.checkVisibility() || element.closest("svg, .skip, .unseen")) continue;
    const style = getComputedStyle(element);
    const box = element.getBoundingClientRect();
    const control = element.matches("button, input:not([type=checkbox]), nav a");
    const clips = style.overflowX !== "visible" && !control;
    if (outside(box)) report(element, "is off the screen");
    if (clips && element.scrollWidth > element.clientWidth + 1) report(element, "is cut off at its side");
    if (clips && element.scrollHeight > element.clientHeight + 1 && !element.matches(".timeline, pre, dialog")) report(element, "is cut off below");
    if (control && width < 500 && Math.min(box.width, box.height) < 36) report(element, "is too small for a finger");
    for (const text of element.childNodes) {
      if (!(text instanceof Text) || !text.data.trim()) continue;
      if (parseFloat(style.fontSize) < 12) report(element, "has text below 12 px");
      const range = new Range();
      range.selectNode(text);
      const room = element.closest("td, .card, body").getBoundingClientRect();
      if (range.getBoundingClientRect().right > room.right + 1) report(element, "runs over its neighbour");
    }
  }
  // A drawing scales, and its text with it.
  for (const text of document.querySelectorAll("svg text")) {
    if (parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a < 12) report(text, "has text below 12 px");
  }
  return faults.slice(0, 10);
}
