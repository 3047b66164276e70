#!/usr/bin/env bash
# Start a Prefect server and a worker on this machine, with the deployments of prefect.yaml. Ctrl+C stops both.
#
#   deploy/prefect-local.sh SOURCE STORE [CRON]
#
# LSML_NEIGHBORS and LSML_EXPORT may name files that each run is to write.
set -euo pipefail

if [ $# -lt 2 ] || [ $# -gt 3 ]; then
  echo "usage: $0 SOURCE STORE [CRON, in UTC; by default '0 2 * * *']" >&2
  exit 2
fi
absolute() { case $1 in '' | /* | *://*) echo "$1" ;; *) echo "$PWD/$1" ;; esac; }
here=$(cd "$(dirname "$0")" && pwd)
port=${LSML_PREFECT_PORT:-4200}

LSML_SOURCE=$(absolute "$1") LSML_STORE=$(absolute "$2") LSML_CRON=${3:-0 2 * * *}
LSML_NEIGHBORS=$(absolute "${LSML_NEIGHBORS:-}") LSML_EXPORT=$(absolute "${LSML_EXPORT:-}")
export LSML_SOURCE LSML_STORE LSML_CRON LSML_NEIGHBORS LSML_EXPORT LSML_SCHEDULER=${LSML_SCHEDULER:-}
export PATH="$PATH:$here/../.venv/bin"
export PREFECT_HOME=${PREFECT_HOME:-$HOME/.lsml-prefect} PREFECT_API_URL=http://127.0.0.1:$port/api
export DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false

# The worker goes first, since it tells the server that it is leaving.
stop() {
  for pid in ${worker:-} ${server:-}; do
    kill "$pid" 2>/dev/null || continue
    for _ in $(seq 15); do kill -0 "$pid" 2>/dev/null && sleep 1; done
    kill -9 "$pid" 2>/dev/null || true
  done
}
trap stop EXIT
trap "exit 0" HUP INT TERM

# Without job control, a background command ignores SIGINT, by which Prefect's worker stops itself.
launch() {
  set -m
  "$@" </dev/null &
  set +m
}

# Try a command until it works, for as long as the process that it waits for is alive.
await() {
  until "${@:2}" >/dev/null 2>&1; do
    kill -0 "$1"
    sleep 1
  done
}

mkdir -p "$PREFECT_HOME"
launch prefect server start --host 127.0.0.1 --port "$port"
server=$!
await $server curl -sf --noproxy '*' "$PREFECT_API_URL/health"
launch prefect --no-prompt worker start --pool lsml --type process --install-policy never
worker=$!
await $worker curl -sf --noproxy '*' "$PREFECT_API_URL/work_pools/lsml"
prefect --no-prompt deploy --all --prefect-file "$here/prefect.yaml"

echo "Ready. Runs are scheduled for '$LSML_CRON' (UTC), and shown at http://127.0.0.1:$port"
wait
