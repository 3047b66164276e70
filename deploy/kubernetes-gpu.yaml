# A GPU worker beside those of kubernetes.yaml. It runs the model, and all of them decode.
# Build the image with EXTRAS=models, and add `--features photo --device cuda --worker-timeout 1800` to the job's
# command, so that the run waits for this worker.
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: lsml-index-gpu
spec:
  cluster: lsml-index
  worker:
    replicas: 1
    spec:
      containers:
        - name: worker
          image: lsml-dask:0.3.0
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 6GiB, --resources, GPU=1]
          env:
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 600s}
          envFrom:
            - secretRef: {name: lsml-s3}
          resources:
            requests: {cpu: "2", memory: 7Gi}
            limits: {memory: 7Gi, nvidia.com/gpu: "1"}
