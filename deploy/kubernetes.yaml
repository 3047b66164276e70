# One run as a DaskJob: the operator starts a cluster, runs the job against it, and removes the cluster.
# Set the image and the two URLs, and create the secret `lsml-s3` as docs/cluster.md shows.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: lsml-index
spec:
  job:
    spec:
      restartPolicy: Never
      containers:
        - name: job
          image: &image lsml-dask:0.3.0
          # The operator puts the scheduler's address in the job's environment.
          args: [sh, -c, 'lsml index s3://archive/photos --store s3://archive/photos.lsml --scheduler "$DASK_SCHEDULER_ADDRESS"']
          env: &patience  # the pods start together, and the scheduler's may first have to fetch the image
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 600s}
          envFrom: &credentials
            - secretRef: {name: lsml-s3}
          resources:
            requests: {cpu: "1", memory: 2Gi}
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          containers:
            - name: worker
              image: *image
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 2GiB]
              env: *patience
              envFrom: *credentials
              resources:
                requests: {cpu: "1", memory: 3Gi}
                limits: {memory: 3Gi}  # the worker's 2 GiB, and room for its image decoder
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
        service:
          type: ClusterIP  # reachable only inside the cluster
          selector:
            dask.org/cluster-name: lsml-index
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
