// Small helpers. Text only ever enters the page as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const { colour, ...rest } = properties;
  const made = Object.assign(document.createElement(tag), rest);
  if (colour) made.style.setProperty("--colour", colour);
  made.append(...children);
  return made;
}

export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export function clock(seconds, decimals = 0) {
  const units = Math.round(Math.max(0, seconds) * 10 ** decimals);
  const whole = Math.floor(units / 10 ** decimals);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const padded = (number, digits = 2) => String(number).padStart(digits, "0");
  const fraction = decimals ? `.${padded(units % 10 ** decimals, decimals)}` : "";
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(whole % 60)}${fraction}`;
}

// A cleared context that draws in CSS pixels at the screen's own resolution.
export function clearedContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.textBaseline = "middle";
  return context;
}

export const font = (size, weight = 400) => `${weight} ${size}px Inter, system-ui, sans-serif`;
