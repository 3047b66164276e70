# Two deployments of one flow. docs/prefect.md walks through them.
#
#   export LSML_SOURCE=/data/photos LSML_STORE=/data/photos.lsml LSML_CRON='0 2 * * *'
#   prefect --no-prompt deploy --all --prefect-file deploy/prefect.yaml
#
# Set LSML_SCHEDULER too, to run the stages on a dask cluster and not on the Prefect worker's machine.
# Set LSML_NEIGHBORS and LSML_EXPORT to the files that each night is to leave for a website.
name: lsml-dask

pull: []  # the worker runs the installed package, and fetches no code

deployments:
  - name: nightly
    description: Index what has changed in every view, refit if that is due, keep seven generations, and write the site's files.
    entrypoint: lsml_dask.flows.index.index
    work_pool:
      name: lsml
    schedules:
      - cron: "{{ $LSML_CRON }}"
        timezone: UTC
    parameters:
      source: "{{ $LSML_SOURCE }}"
      store: "{{ $LSML_STORE }}"
      scheduler: "{{ $LSML_SCHEDULER }}"
      refit: auto
      all_views: true
      keep: 7
      neighbors: "{{ $LSML_NEIGHBORS }}"
      export: "{{ $LSML_EXPORT }}"

  - name: relearn
    description: Learn again now, from the labels, pairs and clicks as they stand. Later runs remember its settings.
    entrypoint: lsml_dask.flows.index.index
    work_pool:
      name: lsml
    parameters:
      source: "{{ $LSML_SOURCE }}"
      store: "{{ $LSML_STORE }}"
      scheduler: "{{ $LSML_SCHEDULER }}"
