// A JSON document and arrays in one safetensors body, as in packing.py.

export const MEDIA_TYPE = "application/x-safetensors";

const TYPES = { U8: Uint8Array, I32: Int32Array, I64: BigInt64Array, F32: Float32Array, F64: Float64Array };

/** A query, whose points are arrays of coordinates. */
export async function pack({ points, ...options }) {
  const numbers = Float64Array.from(points.flat());
  const text = new TextEncoder().encode(JSON.stringify({ ...options, points: [] }));
  const seam = numbers.byteLength;
  const header = JSON.stringify({
    points: { dtype: "F64", shape: [points.length, points[0].length], data_offsets: [0, seam] },
    json: { dtype: "U8", shape: [text.length], data_offsets: [seam, seam + text.length] },
  });
  return new Blob([BigUint64Array.of(BigInt(header.length)), header, numbers, text]).arrayBuffer();
}

/** The document's members, and the arrays, flat, as more members. */
export function unpack(body) {
  const start = 8 + new DataView(body).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(body.slice(8, start)));
  const { json, ...arrays } = Object.fromEntries(
    Object.entries(header).map(
      ([
        name,
        {
          dtype,
          data_offsets: [first, last],
        },
      ]) => {
        const array = new TYPES[dtype](body.slice(start + first, start + last));
        return [name, dtype === "I64" ? Float64Array.from(array, Number) : array];
      },
    ),
  );
  return { ...JSON.parse(new TextDecoder().decode(json), keepDigits), ...arrays };
}

/** As a number, a 64-bit id would be shown with the wrong last digits. */
function keepDigits(_, value, context) {
  const long = Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
  return long ? JSON.rawJSON(context.source) : value;
}
