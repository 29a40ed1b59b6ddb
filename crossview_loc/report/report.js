"use strict";
// The user's text only ever goes into textContent.
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const count = data.names.length;
const frames = data.names.map((_, frame) => frame);
const pictured = Object.keys(data.pictures).map(Number);
const STATUS = { f: "fix", t: "tracked", l: "lost" };
const COLOUR = { f: "#2ee6a6", t: "#ffc233", l: "#ff5c7a", truth: "#ffffff", text: "#9aa3ad" };
const CHART = { left: 44, right: 12, top: 26, bottom: 34 };
const MAX_CIRCLES = 400;

const misses = frames.map((frame) => {
  const [found, truth] = [data.found[frame], data.truth[frame]];
  return found && truth && Math.hypot(found[0] - truth[0], found[1] - truth[1]);
});
// A lost frame is drawn where the truth puts it.
const places = frames.map((frame) => data.found[frame] ?? data.truth[frame]);
const isTimed = data.times.some((time) => time !== data.times[0] && time !== null);
const startTime = data.times.find((time) => time !== null);
let lastMoment = 0;
const moments = frames.map((frame) =>
  isTimed ? (lastMoment = data.times[frame] === null ? lastMoment : data.times[frame] - startTime) : frame);
const largest = (values, least) => values.reduce((most, value) => Math.max(most, value ?? least), least);
const duration = largest(moments, 1e-3);
const highest = 1.1 * largest([...misses, ...data.stated], 10);

const backdrop = new Image();
const view = { east: 0, north: 0, scale: 1 };
let chosen = 0;

function nearest(candidates, distance) {
  let [best, least] = [null, Infinity];
  for (const candidate of candidates) {
    const apart = distance(candidate);
    if (apart < least) [best, least] = [candidate, apart];
  }
  return best;
}

function cleared(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  return pen;
}

function roundStep(span) {
  const power = 10 ** Math.floor(Math.log10(span));
  return power * [5, 2, 1].find((digit) => digit * power <= span * 1.001);
}

// Points that fall on the same pixel as the one before are left out, so a long flight draws quickly.
function* distinct(points) {
  let last = null;
  for (const point of points) {
    if (point && last && Math.abs(point[0] - last[0]) + Math.abs(point[1] - last[1]) < 1 && point[2] === last[2]) continue;
    yield (last = point);
  }
}

function line(pen, points, colour) {
  let isDown = false;
  pen.beginPath();
  for (const point of distinct(points)) {
    if (point) pen[isDown ? "lineTo" : "moveTo"](point[0], point[1]);
    isDown = Boolean(point);
  }
  pen.strokeStyle = colour;
  pen.stroke();
}

function dots(pen, points, side) {
  for (const point of distinct(points)) {
    if (!point) continue;
    pen.fillStyle = COLOUR[point[2]];
    pen.fillRect(point[0] - side / 2, point[1] - side / 2, side, side);
  }
}

function circle(pen, [x, y], radius, colour) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.strokeStyle = colour;
  pen.stroke();
}

function projection() {
  const { clientWidth, clientHeight } = element("map");
  return (place, status) =>
    place && [clientWidth / 2 + (place[0] - view.east) * view.scale, clientHeight / 2 - (place[1] - view.north) * view.scale, status];
}

function drawMap() {
  const [pen, onScreen] = [cleared(element("map")), projection()];
  if (backdrop.naturalWidth) {
    const { west, north, width, height } = data.backdrop;
    const [x, y] = onScreen([west, north]);
    pen.globalAlpha = 0.7;
    pen.drawImage(backdrop, x, y, width * view.scale, height * view.scale);
    pen.globalAlpha = 1;
  }
  for (let frame = 0; frame < count; frame += Math.ceil(count / MAX_CIRCLES)) {
    if (data.found[frame]) circle(pen, onScreen(data.found[frame]), data.stated[frame] * view.scale, `${COLOUR[data.statuses[frame]]}a0`);
  }
  pen.lineWidth = 1.5;
  line(pen, data.truth.map((place) => onScreen(place)), COLOUR.truth);
  dots(pen, places.map((place, frame) => onScreen(place, data.statuses[frame])), 5);
  if (places[chosen]) {
    line(pen, [onScreen(data.found[chosen]), onScreen(data.truth[chosen])], COLOUR.truth);
    pen.lineWidth = 3;
    circle(pen, onScreen(places[chosen]), Math.max(9, data.stated[chosen] * view.scale), COLOUR[data.statuses[chosen]]);
  }
  const [metres, y] = [roundStep(150 / view.scale), element("map").clientHeight - 14];
  line(pen, [[14, y], [14 + metres * view.scale, y]], COLOUR.truth);
  pen.fillStyle = COLOUR.truth;
  pen.fillText(`${metres} m`, 14, y - 7);
}

function chartX(moment) {
  return CHART.left + (moment / duration) * (element("chart").clientWidth - CHART.left - CHART.right);
}

function drawChart() {
  const pen = cleared(element("chart"));
  const floor = element("chart").clientHeight - CHART.bottom;
  const y = (metres) => floor - (metres / highest) * (floor - CHART.top);
  const [left, right] = [chartX(0), chartX(duration)];
  const xs = moments.map((moment) => left + (moment / duration) * (right - left));
  pen.fillStyle = COLOUR.text;
  const hasTruth = misses.some((miss) => miss !== null);
  pen.fillText(`Error in metres, by ${isTimed ? "second" : "frame"}. Line: stated.${hasTruth ? " Dots: against the truth." : ""} Strip: status.`, left, 16);
  for (let metres = 0; metres < highest; metres += roundStep(highest / 3)) {
    line(pen, [[left, y(metres)], [right, y(metres)]], "#333a42");
    pen.fillText(metres, 6, y(metres) + 4);
  }
  for (let moment = 0; moment <= duration; moment += roundStep(duration / 5)) {
    pen.fillText(Number(moment.toPrecision(6)), chartX(moment) - 3, floor + 28);
  }
  line(pen, data.stated.map((metres, frame) => metres && [xs[frame], y(metres)]), COLOUR.text);
  dots(pen, misses.map((metres, frame) => (metres === null ? null : [xs[frame], y(metres), data.statuses[frame]])), 3);
  dots(pen, xs.map((x, frame) => [x, floor + 9, data.statuses[frame]]), 6);
  line(pen, [[xs[chosen], CHART.top], [xs[chosen], floor + 14]], COLOUR.truth);
}

function describe(frame) {
  const facts = [STATUS[data.statuses[frame]]];
  if (isTimed) facts.push(`at ${moments[frame].toFixed(2)} s`);
  if (data.degrees[frame]) facts.push(data.degrees[frame].join(", "), `stated error ${data.stated[frame]} m`);
  if (misses[frame] !== null) facts.push(`${misses[frame].toFixed(1)} m from the truth`);
  const reason = data.reasons[data.reason[frame]];
  return facts.join(" · ") + (reason && ` · ${reason}`);
}

function choose(frame) {
  if (frame === null || !count) return;
  element("slider").value = chosen = Math.min(Math.max(frame, 0), count - 1);
  element("name").textContent = data.names[chosen];
  element("facts").textContent = describe(chosen);
  const shown = nearest(pictured, (other) => Math.abs(other - chosen));
  if (shown !== null) {
    Object.assign(element("picture"), { src: data.pictures[shown], hidden: false });
    const whose = shown === chosen ? "The frame" : `Frame ${data.names[shown]}, the nearest with a picture,`;
    const how = data.found[shown] && data.backdrop ? "from above, beside the map where it was placed." : "as it was taken.";
    element("caption").textContent = `${whose} ${how}`;
  }
  drawMap();
  drawChart();
}

function fit() {
  const box = data.backdrop;
  const corners = box ? [[box.west, box.north], [box.west + box.width, box.north - box.height]] : [];
  const points = data.found.some(Boolean) ? data.found.filter(Boolean) : corners;
  if (!points.length) return;
  const [west, east, south, north] = [[0, -1], [0, 1], [1, -1], [1, 1]].map(
    ([axis, sign]) => sign * largest(points.map((point) => sign * point[axis]), -Infinity));
  const { clientWidth, clientHeight } = element("map");
  const scale = Math.min(clientWidth / (east - west + 100), clientHeight / (north - south + 100)) / 1.1;
  Object.assign(view, { east: (west + east) / 2, north: (south + north) / 2, scale });
}

let dragged = 0;
element("map").onpointerdown = () => (dragged = 0);
element("map").onpointermove = ({ buttons, movementX, movementY }) => {
  if (!buttons) return;
  dragged += Math.hypot(movementX, movementY);
  view.east -= movementX / view.scale;
  view.north += movementY / view.scale;
  drawMap();
};
element("map").onclick = ({ offsetX, offsetY }) => {
  const onScreen = projection();
  const apart = ([x, y]) => Math.hypot(x - offsetX, y - offsetY);
  if (dragged < 5) choose(nearest(frames, (frame) => (places[frame] ? apart(onScreen(places[frame])) : Infinity)));
};
element("map").onwheel = (event) => {
  event.preventDefault();
  const scale = Math.min(Math.max(view.scale * Math.exp(-event.deltaY / 400), 1e-4), 50);
  view.east += (event.offsetX - event.target.clientWidth / 2) * (1 / view.scale - 1 / scale);
  view.north -= (event.offsetY - event.target.clientHeight / 2) * (1 / view.scale - 1 / scale);
  view.scale = scale;
  drawMap();
};
element("chart").onclick = ({ offsetX }) => {
  const moment = ((offsetX - chartX(0)) / (chartX(duration) - chartX(0))) * duration;
  choose(nearest(frames, (frame) => Math.abs(moments[frame] - moment)));
};
element("slider").max = count - 1;
element("slider").oninput = ({ target }) => choose(Number(target.value));
element("previous").onclick = () => choose(chosen - 1);
element("next").onclick = () => choose(chosen + 1);
element("next-lost").disabled = !data.statuses.includes("l");
element("next-lost").onclick = () => {
  const later = data.statuses.indexOf("l", chosen + 1);
  choose(later < 0 ? data.statuses.indexOf("l") : later);
};
onresize = () => choose(chosen);

element("summary").textContent = data.summary;
element("credit").textContent = data.credit && `Imagery: ${data.credit}`;
for (const [key, text] of [["f", "■ fix"], ["t", "■ tracked"], ["l", "■ lost"], ["truth", "— truth"], ["text", "○ stated error"], ["text", "Click, drag or scroll"]]) {
  const label = element("legend").appendChild(document.createElement("span"));
  label.textContent = text;
  label.style.color = COLOUR[key];
}
if (data.backdrop) Object.assign(backdrop, { onload: drawMap, src: data.backdrop.url });
fit();
choose(0);
