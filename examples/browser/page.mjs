// Classifies the picture that the visitor picks. `tilewright compile --module` has written classifier.mjs.
import { load } from "./classifier.mjs";

// Models that were trained on ImageNet expect each colour to have had these taken out.
const MEANS = [0.485, 0.456, 0.406];
const DEVIATIONS = [0.229, 0.224, 0.225];

const [input, canvas, status, list] = ["input", "canvas", "[role=status]", "ol"].map((s) => document.querySelector(s));

// The square in the middle of the picture, as three planes of floats.
async function planesOf(file) {
  const picture = await createImageBitmap(file);
  const side = Math.min(picture.width, picture.height);
  const size = canvas.width;
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white"; // for a picture with transparent parts
  context.fillRect(0, 0, size, size);
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, (picture.width - side) / 2, (picture.height - side) / 2, side, side, 0, 0, size, size);
  const { data } = context.getImageData(0, 0, size, size);
  return new Float32Array(3 * size * size).map((_, i) => {
    const colour = Math.floor(i / size ** 2);
    return (data[4 * (i % size ** 2) + colour] / 255 - MEANS[colour]) / DEVIATIONS[colour];
  });
}

async function classify(model, labels, file) {
  list.replaceChildren();
  const planes = await planesOf(file);
  const start = performance.now();
  const shares = model.run(planes);
  status.textContent = `That took ${Math.round(performance.now() - start)} ms.`;
  const best = [...shares.keys()].sort((a, b) => shares[b] - shares[a]).slice(0, 5);
  const item = (i) => Object.assign(document.createElement("li"), { textContent: `${labels[i]}: ${(100 * shares[i]).toFixed(1)}%` });
  list.replaceChildren(...best.map(item));
}

try {
  const [model, labels] = await Promise.all([load(), fetch("labels.json").then((response) => response.json())]);
  input.onchange = () => {
    const [file] = input.files;
    if (file) classify(model, labels, file).catch((error) => (status.textContent = `Cannot classify ${file.name}: ${error.message}`));
  };
  input.disabled = false;
  status.textContent = "Pick a picture.";
} catch (error) {
  status.textContent = `Cannot load the model: ${error.message}`;
}
