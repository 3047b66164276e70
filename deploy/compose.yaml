# Prefect, a dask cluster and an S3 server on one machine. docs/cluster.md says how to start it.
name: lsml

x-lsml: &lsml
  image: lsml-dask
  pull_policy: never  # the scheduler builds it for all
  restart: unless-stopped
  volumes:
    - ${LSML_PHOTOS:?set it to the absolute path of the images}:/photos:ro
  environment: &environment
    AWS_ACCESS_KEY_ID: lsml
    AWS_SECRET_ACCESS_KEY: ${LSML_S3_SECRET:?set it to a password of your choice}
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_REGION: us-east-1
    PREFECT_API_URL: http://prefect:4200/api

services:
  s3:
    image: chrislusf/seaweedfs:${SEAWEEDFS_VERSION:-latest}
    command: server -dir=/data -ip=s3 -ip.bind=0.0.0.0 -s3 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *environment
    restart: unless-stopped
    volumes: [objects:/data]
    ports: ["127.0.0.1:8333:8333"]

  bucket:
    image: curlimages/curl:8.11.1
    command:
      [-sS, --retry, "60", --retry-delay, "2", --retry-connrefused, -X, PUT, --aws-sigv4, "aws:amz:us-east-1:s3",
       --user, "lsml:${LSML_S3_SECRET}", "http://s3:8333/lsml"]
    depends_on: [s3]

  scheduler:
    <<: *lsml
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: {EXTRAS: "${LSML_EXTRAS:-}"}
    command: dask scheduler --host 0.0.0.0 --dashboard-address 127.0.0.1:8787

  worker:
    <<: *lsml
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 2GiB --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    deploy:
      replicas: 2

  # Runs the model for all the workers. Start it with LSML_EXTRAS=models and --profile gpu.
  gpu-worker:
    <<: *lsml
    profiles: [gpu]
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 6GiB --resources GPU=1 --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  prefect:
    <<: *lsml
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_UI_API_URL: http://127.0.0.1:4200/api
    volumes: [prefect:/home/lsml/.prefect]
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 30

  prefect-worker:
    <<: *lsml
    command: prefect worker start --pool lsml --type process --install-policy never
    depends_on:
      prefect: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  # Registers the deployments, with the cluster as their scheduler, and exits. It is retried until the pool exists.
  deployments:
    <<: *lsml
    command: prefect --no-prompt deploy --all --prefect-file prefect.yaml
    restart: on-failure
    environment:
      <<: *environment
      LSML_SOURCE: /photos
      LSML_STORE: s3://lsml/store
      LSML_CRON: 0 2 * * *
      LSML_SCHEDULER: tcp://scheduler:8786
    depends_on: [prefect-worker]

volumes:
  objects:
  prefect:
