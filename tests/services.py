"""The service in a process of its own, on a free port of this machine."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx2

CSV = {"Content-Type": "text/csv"}


@contextmanager
def serving(model, *flags, **environment):
    """Gives a client and the process, which is killed without warning at the end."""
    command = [sys.executable, "-m", "citycast", "serve", str(model), "--port", "0", *map(str, flags)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            address = re.search(r"http://\S+", line := process.stderr.readline())
            assert address, line
            with httpx2.Client(base_url=address[0], timeout=60, trust_env=False) as client:
                yield client, process
        finally:
            process.kill()


def post(client, path, table, **options):
    return client.post(path, content=table.to_csv(index=False), headers=CSV, params=options)
