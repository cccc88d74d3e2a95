"""What a user would write in place of GeoCluster: FastAPI, pydantic and shapely."""

import os

import numpy as np
import shapely
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
tree = shapely.STRtree(shapely.linestrings(np.load(os.environ["SEGMENTS"])))


class Query(BaseModel):
    points: list[tuple[float, float]]


class Answer(BaseModel):
    ids: list[int]
    distances: list[float]


@app.post("/query")
async def query(body: Query) -> Answer:
    (_, rows), distances = tree.query_nearest(shapely.points(body.points), return_distance=True, all_matches=False)
    return Answer(ids=rows.tolist(), distances=distances.tolist())
