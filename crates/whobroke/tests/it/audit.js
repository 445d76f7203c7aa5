// What is wrong with the look of the page: overflow, faint text, and controls or states without words.
const faults = [];
const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
const rgba = (colour) => {
  canvas.clearRect(0, 0, 1, 1);
  canvas.fillStyle = colour;
  canvas.fillRect(0, 0, 1, 1);
  return [...canvas.getImageData(0, 0, 1, 1).data];
};
const behind = (it) => [rgba(getComputedStyle(it).backgroundColor)].find((colour) => colour[3]) ?? behind(it.parentElement);
const linear = (part) => (part <= 10 ? part / 255 / 12.92 : ((part / 255 + 0.055) / 1.055) ** 2.4);
const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;

document.querySelectorAll("details").forEach((it) => (it.open = true));
if (document.documentElement.scrollWidth > innerWidth) faults.push("it is wider than the window");
if (document.querySelectorAll("h1").length != 1) faults.push("it has no one h1");
for (const it of document.body.querySelectorAll("*")) {
  if (it.checkVisibility() && [...it.childNodes].some((node) => node.data?.trim())) {
    const ratio = light(rgba(getComputedStyle(it).color)) / light(behind(it));
    if (Math.max(ratio, 1 / ratio) < 4.5) faults.push("faint: " + it.outerHTML);
  }
  if (it.matches("input:not([type=hidden]), select") && !it.labels.length && !it.ariaLabel) faults.push("no label: " + it.outerHTML);
  if (it.matches(".mark, .icon") && !/\w/.test(it.ariaLabel ?? it.textContent)) faults.push("no word: " + it.outerHTML);
}
return faults;
