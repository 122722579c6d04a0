"""Submit a script, rescale it and check an edit, through the gRPC API. docs/api.md says how to generate the client.

    python client.py HOST:PORT NAME SCRIPT.sql EDITED.sql
"""

import os
import sys
import uuid
from pathlib import Path

import grpc
from thalweg.v1 import cluster_pb2 as api
from thalweg.v1 import cluster_pb2_grpc


def main(address: str, name: str, script: str, edited: str) -> None:
    cluster = cluster_pb2_grpc.ClusterStub(grpc.insecure_channel(address))
    token = [("authorization", f"Bearer {os.environ.get('THALWEG_TOKEN', '')}")]

    # With an id, the request can be repeated after a lost answer and still makes one job.
    submit = api.SubmitRequest(name=name, script=Path(script).read_text(), request_id=str(uuid.uuid4()))
    cluster.Submit(submit, metadata=token)
    for status in cluster.Watch(api.WatchRequest(name=name), metadata=token):
        print(api.DeploymentState.Name(status.state))
        if status.state == api.RUNNING:
            break

    updated = cluster.Update(api.UpdateRequest(name=name, settings={"parallelism.default": "2"}), metadata=token)
    print(f"applied {', '.join(updated.applied)}, with a pause of {updated.timing.pause_ms:.1f} ms")

    checked = cluster.Check(api.CheckRequest(name=name, edit=api.Edit(script=Path(edited).read_text())), metadata=token)
    print(api.Verdict.Name(checked.verdict))


if __name__ == "__main__":
    main(*sys.argv[1:])
