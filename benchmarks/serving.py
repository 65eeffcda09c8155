"""One patient's score over loopback, alone and then for a minute among 20 clients: python serving.py [SECONDS]."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import numpy as np
import polars as pl
import psutil

import readmit


def measure(run, records, seconds):
    names = ("admissions", "patients", "events", "measurements")
    tables = {name: pl.read_csv(records / f"{name}.csv", schema_overrides={"value": pl.String}) for name in names}
    ids = pl.read_parquet(run / "cohort.parquet")["patient_id"].unique(maintain_order=True)[:100]
    bodies = [{name: table.filter(patient_id=each).to_dicts() for name, table in tables.items()} for each in ids]
    command = [
        sys.executable,
        "-m",
        "readmit",
        "serve",
        run,
        records,
        "--port",
        "0",
        "--store",
        f"sqlite:///{run.parent / 'calls.sqlite'}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            url, token = (server.stdout.readline().split()[-1] for _ in range(2))

            def client(most, until):
                with httpx2.Client(
                    base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
                ) as http:
                    answers = []
                    while len(answers) < most and time.monotonic() < until:
                        answers.append(http.post("/api/score", json=bodies[len(answers) % len(bodies)]))
                return [(answer.status_code, answer.elapsed.total_seconds()) for answer in answers]

            client(5, np.inf)
            alone = 1000 * np.array(client(300, np.inf))[:, 1]
            print(f"One client: median {np.median(alone):.0f} ms, 95th percentile {np.quantile(alone, 0.95):.0f} ms")
            with ThreadPoolExecutor(20) as pool:
                jobs, memory = [pool.submit(client, 10_000, time.monotonic() + seconds) for _ in range(20)], []
                for _ in range(4):
                    time.sleep(seconds / 4)
                    memory.append(f"{psutil.Process(server.pid).memory_info().rss / 2**20:.0f}")
                statuses = [status for job in jobs for status, _ in job.result()]
            errors = sum(status != 200 for status in statuses)
            print(f"20 clients, {seconds} s: {len(statuses):,} requests, {errors} errors; MB by quarter:", *memory)
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        records, run = Path(name, "records"), Path(name, "run")
        readmit.simulate(records, 5000)
        readmit.run(
            records,
            run,
            models="ensemble",
            folds=2,
            settings={"report": {"later_period": False, "without_weather": False}},
        )
        measure(run, records, int(sys.argv[1]) if sys.argv[1:] else 60)
