"""A client of a Prefect server's API."""

import json

import httpx

from tests.support import wait_until


class Patient(httpx.HTTPTransport):
    """A server whose database is busy answers 503, and Prefect's own clients then ask again."""

    def handle_request(self, request):
        send = super().handle_request

        def answer():
            response = send(request)
            response.read()
            return response.status_code != 503 and response

        return wait_until(answer, 10, 0.5)


class Server:
    def __init__(self, folder, port, environment):
        self.folder = folder
        self.environment = environment | {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
        self.http = httpx.Client(
            base_url=self.environment["PREFECT_API_URL"], timeout=60, trust_env=False, transport=Patient()
        )

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def deployment(self, name):
        return self.http.get(f"/deployments/name/lsml-index/{name}").raise_for_status().json()

    def relearn(self, **parameters):
        parameters = json.loads(json.dumps(parameters, default=str))
        return self.post(f"/deployments/{self.deployment('relearn')['id']}/create_flow_run", parameters=parameters)[
            "id"
        ]

    def ended(self, run):
        def state():
            found = self.http.get(f"/flow_runs/{run}").json()["state"]
            return found["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and found

        return wait_until(state, 180, 0.5)

    def of_run(self, kind, run):
        return self.post(f"/{kind}/filter", flow_runs={"id": {"any_": [run]}})

    def artifacts(self, run):
        return {artifact["key"]: json.loads(artifact["data"]) for artifact in self.of_run("artifacts", run)}
