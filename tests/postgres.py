"""A PostgreSQL server of the tests' own, in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "s3cret-word"


def _programs():
    on_path = [Path(found).resolve() for found in [shutil.which("initdb")] if found]
    return next((one.parent for one in [*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]), None)


@contextmanager
def server():
    """Gives its URL. It listens only on a socket in its folder. The test is skipped if there is no PostgreSQL."""
    pytest.importorskip("psycopg")
    if os.name != "posix" or not (programs := _programs()):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="pg", dir="/tmp") as folder:  # a socket's path must be short

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, f"{folder}/password") if user else ():
            shutil.chown(path, user)
        run("initdb", "-U", "city", "--pwfile=password", "--auth=md5", "--no-sync", "-E", "UTF8", "--locale=C")
        settings = f"-k {folder} -c listen_addresses= -c fsync=off -c timezone=Europe/Paris"
        run("pg_ctl", "start", "--wait", "-l", "log", "-o", settings)
        try:
            yield f"postgresql://city:{PASSWORD}@/postgres?host={folder}"
        finally:
            run("pg_ctl", "stop", "--wait", "-m", "immediate")
