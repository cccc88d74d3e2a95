# For a CPU:  docker build -t geocluster .
# For a GPU:  docker build -t geocluster:gpu --build-arg EXTRAS=files,gds,gpu .
# CUDA comes with the Python packages, so both start from the same image; the host needs only its driver.
ARG PYTHON=python:3.14-slim

FROM ${PYTHON} AS build
ARG EXTRAS=files,gds
# Name PyTorch's CPU index here to leave CUDA, several gigabytes of it, out of a CPU image.
ARG PIP_EXTRA_INDEX_URL
WORKDIR /source
COPY . .
RUN python -m venv /opt/geocluster
RUN /opt/geocluster/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"
# For every x86-64 level, since the image may run on another CPU than the one that builds it.
RUN /opt/geocluster/bin/geocluster compile --portable

FROM ${PYTHON}
RUN useradd --uid 10001 --create-home geocluster && install -d -o geocluster /models /cache
COPY --from=build /opt/geocluster /opt/geocluster
ENV PATH=/opt/geocluster/bin:$PATH
ENV GEOCLUSTER_HOST=0.0.0.0 GEOCLUSTER_PORT=8000 GEOCLUSTER_MODELS=/models NUMBA_CACHE_DIR=/cache
USER 10001
WORKDIR /home/geocluster
VOLUME ["/models", "/cache"]
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s CMD ["python", "-c", \
    "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ['GEOCLUSTER_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["geocluster"]
CMD ["serve"]
