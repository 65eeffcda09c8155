import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

import readmit


@pytest.fixture(scope="session")
def server(hospital, tmp_path_factory):
    """`readmit serve` with an ensemble, as a process of its own on loopback."""
    folder = tmp_path_factory.mktemp("server")
    records, key = shutil.copytree(hospital, folder / "records"), ec.generate_private_key(ec.SECP384R1())
    quick = {"report": {"later_period": False, "without_weather": False}}
    run = readmit.run(records, folder / "run", models="ensemble", folds=2, settings=quick)
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "one"}
    (folder / "keys.json").write_text(json.dumps({"keys": [public]}))
    arguments = [
        "serve",
        run.folder,
        records,
        "--port",
        "0",
        "--cds-client",
        f"https://ehr.example={folder / 'keys.json'}",
    ]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [sys.executable, "-m", "readmit", *arguments], stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            url, token = (process.stdout.readline().split()[-1] for _ in range(2))
            with httpx2.Client(
                base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False
            ) as client:
                yield SimpleNamespace(
                    url=url, token=token, client=client, run=run, records=records, key=key, log=folder / "log"
                )
        finally:
            process.terminate()
