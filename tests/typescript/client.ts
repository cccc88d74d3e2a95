// A user's program. `schema.ts` is generated from a server's OpenAPI document.
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

declare const process: { argv: string[] };
type Schemas = components["schemas"];

const client = createClient<paths, `application/${string}json`>({ baseUrl: process.argv[2] });

const upload = await client.POST("/index", {
  params: { query: { wait: true } },
  body: {
    name: "typed",
    effort: "quick",
    shapes: [
      { type: "polyline", id: "road", points: [[0, 0], [10, 0], [10, 10]], properties: { lanes: 2, kind: "road" } },
      { type: "segment", id: 7, a: [0, 5], b: [5, 10], properties: { lanes: 1, kind: "path" } },
      null,
    ],
  },
});

const filters: Schemas["Where"][] = [
  { kind: "path" },
  { kind: ["road", "track", null] },
  { lanes: { gt: 0, lte: 1 } },
  { kind: { ne: ["path"] }, lanes: { eq: 2 } },
];
const ids = [];
for (const where of filters) {
  const { data } = await client.POST("/query", { body: { index: "typed", points: [[1, 8]], where } });
  ids.push(data?.ids[0][0]);
}

const { error } = await client.POST("/query", {
  body: { index: "typed", points: [[1, 8]], where: { lanes: { gte: 1, lt: 3 }, kind: {}, colour: { ne: { lt: "m" } } } },
});
const byShape = await client.POST("/query", {
  body: {
    index: "typed",
    shapes: [{ type: "segment", a: [0, 9], b: [1, 8] }, { type: "Point", coordinates: [4, 1] }],
    max_distance: [5, null],
    exclude: [["road"], null],
    fields: ["origin", "geometry"],
  },
});
const pairs = await client.POST("/index/{name}/pairs", { params: { path: { name: "typed" } }, body: { radius: 6 } });
const jobs = await client.GET("/jobs", { params: { query: { index: "typed", status: ["succeeded", "failed"] } } });

const depot = { path: { name: "typed", id: "depot" } };
const put = await client.PUT("/index/{name}/shapes/{id}", {
  params: { ...depot, query: { ttl: 3600 } },
  body: { type: "ball", center: [20, 20], radius: 2, properties: { open: true } },
});
const edit = await client.POST("/index/{name}/shapes", {
  params: { path: { name: "typed" } },
  body: { delete: [7], patch: [{ id: "depot", properties: { open: false } }] },
});
const { data: shape } = await client.GET("/index/{name}/shapes/{id}", { params: depot });
const nearest = await client.POST("/query", {
  body: { index: "typed", points: [[20, 25]], min_revision: edit.data?.revision },
});
const removal = await client.DELETE("/index/{name}/shapes/{id}", { params: depot });
const page = await client.GET("/index/{name}/shapes", {
  params: { path: { name: "typed" }, query: { bbox: "-99,-99,99,99" } },
});

console.log(
  JSON.stringify({
    shapes: upload.data?.info?.shapes,
    ids,
    error: error?.code,
    origin: byShape.data?.origin?.[0][0],
    pairs: pairs.data?.ids,
    jobs: jobs.data?.total,
    revisions: [put.data?.revision, nearest.data?.revision, removal.data?.revision],
    read: shape?.type === "ball" && [shape.radius, shape.properties],
    nearest: nearest.data?.ids[0][0],
    left: page.data?.shapes.map(({ id }) => id),
  }),
);

// Never run. The compiler fails if one of these is accepted.
export function mistakes(points: number[][]) {
  // @ts-expect-error: there is no such comparison.
  client.POST("/query", { body: { points, where: { lanes: { over: 2 } } } });
  // @ts-expect-error: nor this one.
  client.POST("/query", { body: { points, where: { lanes: { ne: { $gte: 2 } } } } });
  // @ts-expect-error: a bound is a number or text.
  client.POST("/query", { body: { points, where: { lanes: { gte: true } } } });
  // @ts-expect-error: a filter is an object.
  client.POST("/query", { body: { points, where: "lanes > 2" } });
  // @ts-expect-error: a query's shapes are records too.
  client.POST("/query", { body: { shapes: [{ type: "segment", a: [0, 0] }] } });
  // @ts-expect-error: pairs need a radius.
  client.POST("/index/{name}/pairs", { params: depot, body: { match: ["kind"] } });
  // @ts-expect-error: a ball has a radius.
  client.POST("/index", { body: { shapes: [{ type: "ball", center: [0, 0] }] } });
  // @ts-expect-error: there is no such type.
  client.POST("/index", { body: { shapes: [{ type: "blob", points }] } });
  // @ts-expect-error: a segment has two ends.
  client.PUT("/index/{name}/shapes/{id}", { params: depot, body: { type: "segment", a: [0, 0] } });
  // @ts-expect-error: a patch names its shape.
  client.POST("/index/{name}/shapes", { params: depot, body: { patch: [{ properties: {} }] } });
}
