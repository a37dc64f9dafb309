#!/usr/bin/env python3
"""A schedd client with only the standard library, for Python 3.8 or later.

Two builds ask for one slot. Each is reported as it runs, and the one that has to
wait learns of its place from a watch.

    schedd --dev --api-listen 127.0.0.1:7080 &
    python3 client.py http://127.0.0.1:7080

With TLS, give https:// and --cert pki/alice.crt. Give every member's URL to outlast
the loss of one.
"""

import argparse
import contextlib
import http.client
import json
import pathlib
import ssl
import sys
import time
import urllib.error
import urllib.request
import uuid

# After these, the same request may be sent again, to any member.
PASSING = {"NO_LEADER", "OVERLOADED", "OUTCOME_UNKNOWN", "DEADLINE_EXCEEDED"}


class Error(Exception):
    """What the cluster answered. Branch on reason, and show the message."""

    def __init__(self, error):
        super().__init__(error["message"])
        self.reason = error["reason"]
        self.fields = error.get("fields", [])
        self.resync = error.get("resync", False)


class Client:
    def __init__(self, urls, cert=None, patience=60):
        """cert is a file from `schedctl tls issue`, with its key and ca.crt beside it."""
        for url in urls:
            if not url.lower().startswith(("http://", "https://")):
                raise ValueError(f"{url} must begin with {'https' if cert else 'http'}://")
        self.urls = [url.rstrip("/") for url in urls]
        self.patience = patience
        handlers = [urllib.request.ProxyHandler({})]  # members are not behind $http_proxy
        if cert:
            cert = pathlib.Path(cert)
            key, authority = cert.with_suffix(".key"), cert.with_name("ca.crt")
            for file in cert, key, authority:
                if not file.exists():  # ssl would not say which
                    raise ValueError(f"there is no file {file}; give a certificate from 'schedctl tls issue', with its key and ca.crt beside it")
            tls = ssl.create_default_context(cafile=authority)
            tls.load_cert_chain(cert, key)
            handlers.append(urllib.request.HTTPSHandler(context=tls))
        self.opener = urllib.request.build_opener(*handlers)

    def call(self, method, **request):
        """Makes a call that is safe to repeat: a read, a report, or a write with a requestId."""
        give_up = time.monotonic() + self.patience
        while True:
            try:
                with self._post(method + "?timeout=10s", request) as response:
                    return json.load(response)
            except (Error, OSError, http.client.HTTPException) as failure:
                self._turn_to_next(failure, give_up)

    def write(self, method, **request):
        """Every attempt has the same id, so the cluster runs the write only once."""
        return self.call(method, requestId=str(uuid.uuid4()), **request)

    def watch(self, **request):
        """Yields messages for ever. After one with "resync", forget what came before."""
        cluster, give_up = None, time.monotonic() + self.patience
        while True:
            try:
                with self._post("Watch", request) as response:
                    former, cluster = cluster, response.headers.get("Schedd-Cluster", cluster)
                    if former not in (None, cluster):
                        request["afterRevision"] = 0  # revisions of another cluster mean nothing
                        continue
                    for message in results(response):
                        # A message with no revision is one part of a larger state or change.
                        if "revision" in message or message.get("resync"):
                            request["afterRevision"] = message.get("revision", 0)
                        yield message
                        give_up = time.monotonic() + self.patience
            except (Error, OSError, http.client.HTTPException) as failure:
                if isinstance(failure, Error) and failure.resync:
                    request["afterRevision"] = 0
                self._turn_to_next(failure, give_up)

    def _post(self, method, request):
        url = f"{self.urls[0]}/schedd.v1.SchedulerService/{method}"
        post = urllib.request.Request(url, json.dumps(request).encode(), {"Content-Type": "application/json"})
        try:
            return self.opener.open(post, timeout=15)  # a watch has a line every 5 seconds
        except urllib.error.HTTPError as answer:
            if answer.headers.get_content_type() != "application/json":
                raise  # it is not schedd's
            raise Error(json.load(answer)["error"]) from None

    def _turn_to_next(self, failure, give_up):
        """Raises a failure that would only come again."""
        if isinstance(failure, Error):
            lasting = failure.reason not in PASSING
        else:
            cause = failure.reason if isinstance(failure, urllib.error.URLError) else failure
            lasting = isinstance(cause, ssl.SSLError) and "EOF" not in str(cause)  # a matter of certificates
        if lasting or time.monotonic() > give_up:
            raise failure
        self.urls.append(self.urls.pop(0))
        time.sleep(0.2)


def results(response):
    """Yields the results of a stream, and returns only if it is complete."""
    for text in response:
        if not text.endswith(b"\n"):
            break
        line = json.loads(text)
        if "error" in line:
            raise Error(line["error"])
        if "end" in line:
            return
        yield line["result"]
    raise ConnectionError("the stream was cut")


def await_node(client, pod, revision):
    """Returns a pod that was still waiting at a revision, once it has a node."""
    with contextlib.closing(client.watch(selector=f".name={pod['name']}", afterRevision=revision)) as messages:
        for message in messages:
            for event in message.get("events", []):  # what is empty is left out
                if "pod" in event and event.get("removed"):
                    sys.exit(f"{pod['name']} was released while it waited")
                if "pod" in event and "node" in event["pod"]["status"]:
                    return event["pod"]


def run(client, pod):
    """Reports a build from start to end. Its success releases the pod."""
    name, status = pod["name"], pod["status"]

    def report(state):
        task = {"name": name, "uid": status["uid"], "generation": status["generation"], "state": state}
        return client.call("Report", reports=[task])["answers"][0]["action"]

    while (action := report("STATE_STARTING")) == "ACTION_WAIT":
        time.sleep(1)
    if action == "ACTION_STOP":
        report("STATE_STOPPED")
        sys.exit(f"{name} is no longer wanted")
    report("STATE_READY")
    print(f"{name} runs on {status['node']}")
    report("STATE_SUCCEEDED")
    print(f"{name} has succeeded")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("urls", nargs="+", metavar="URL", help="a member's --api-listen, after http:// or https://")
    parser.add_argument("--cert", help="a client certificate")
    args = parser.parse_args()
    try:
        client = Client(args.urls, args.cert)
    except ValueError as mistake:
        parser.error(str(mistake))

    client.write("Apply", nodes=[{"name": "builder", "capacity": {"slots": "1"}}])
    builds = [{"name": name, "spec": {"requests": {"slots": "1"}}} for name in ("build-1", "build-2")]
    placed = client.write("Place", pods=builds)
    for pod in placed["pods"]:
        if "node" not in pod["status"]:
            print(f"{pod['name']} waits: {pod['status']['reason']}")
    for pod in placed["pods"]:
        run(client, pod if "node" in pod["status"] else await_node(client, pod, placed["revision"]))

    try:
        client.write("Place", pods=[{"name": "bad name"}])
    except Error as error:
        print(f"a bad name is refused: {error.reason} in {error.fields[0]['field']}")


if __name__ == "__main__":
    try:
        main()
    except (Error, OSError) as failure:
        sys.exit(f"client.py: {failure}")
