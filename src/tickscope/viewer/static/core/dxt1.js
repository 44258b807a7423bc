/** Decodes frame images, which come as DXT1: two colours for each block of 4 by 4 pixels. */

/** @typedef {{width: number, height: number, flipped: boolean, blocks: DataView}} Compressed */

/** How much of the first colour each selector takes. In the second row, the last is black. */
const SHARES = [
  [1, 0, 2 / 3, 1 / 3],
  [1, 0, 1 / 2, 0],
];

/**
 * Upright, and from every so many pixels if it is higher than `mostRows`.
 * @param {Compressed} image
 */
export function decode({ width, height, flipped, blocks }, mostRows = 2048) {
  const step = Math.max(Math.floor(height / mostRows), Math.ceil(width / 8192), 1);
  const decoded = new ImageData(Math.ceil(width / step), Math.ceil(height / step));
  const { data } = decoded;
  for (let line = 0, out = 0; line < height; line += step) {
    const y = flipped ? height - 1 - line : line;
    for (let x = 0; x < width; x += step, out += 4) {
      const block = ((y >> 2) * (width >> 2) + (x >> 2)) * 8;
      const one = blocks.getUint16(block, true);
      const other = blocks.getUint16(block + 2, true);
      const selector = (blocks.getUint8(block + 4 + (y & 3)) >> (2 * (x & 3))) & 3;
      const share = SHARES[one > other ? 0 : 1][selector];
      const rest = one <= other && selector === 3 ? 0 : 1 - share;
      data[out] = ((one >> 11) * share + (other >> 11) * rest) * (255 / 31);
      data[out + 1] = (((one >> 5) & 63) * share + ((other >> 5) & 63) * rest) * (255 / 63);
      data[out + 2] = ((one & 31) * share + (other & 31) * rest) * (255 / 31);
      data[out + 3] = 255;
    }
  }
  return decoded;
}

/**
 * @param {HTMLCanvasElement} canvas it takes the size of the pixels
 * @param {ImageData} pixels
 */
export function paint(canvas, pixels) {
  if (canvas.width !== pixels.width) canvas.width = pixels.width;
  if (canvas.height !== pixels.height) canvas.height = pixels.height;
  canvas.getContext("2d")?.putImageData(pixels, 0, 0);
  return canvas;
}
