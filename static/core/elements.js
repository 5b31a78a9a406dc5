// Builds elements. Text is always appended as text, since names come from the cluster.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch({ color, dashed }) {
  const made = element("i", { className: dashed ? "swatch dashed" : "swatch" });
  made.style.borderColor = color;
  return made;
}
