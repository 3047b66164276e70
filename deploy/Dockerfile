# One image for the command, dask's scheduler and workers, and Prefect's server and worker.
#
#   docker build -f deploy/Dockerfile -t lsml-dask .
#
# For photo, siglip and hf: features, on a CPU or a GPU, add --build-arg EXTRAS=models.
FROM python:3.12-slim

ENV DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_UI_STATIC_DIRECTORY=/home/lsml/.prefect/ui

WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY lsml_dask lsml_dask
COPY storage storage
COPY flows flows
ARG EXTRAS=""
RUN pip install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}" && useradd --create-home --uid 1000 lsml
COPY deploy/dask.yaml /etc/dask/lsml.yaml

USER 1000
WORKDIR /home/lsml
COPY deploy/prefect.yaml ./
# Compile the kernels into the image. A host with another processor compiles them again when it starts.
RUN mkdir .prefect && python -c "import lsml_dask.run.job, lsml_dask.compute.kernels as k; k.compile_all()"

CMD ["lsml", "--help"]
