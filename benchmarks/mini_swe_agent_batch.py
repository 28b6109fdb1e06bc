"""The same rows through mini-swe-agent, a thread and an environment for each. Prints rows a second.

Arguments: ROWS URL CONCURRENCY IMAGE, the last empty for its local environment. Imports are not timed.
"""

import json
import subprocess
import sys
import tempfile
import time
from multiprocessing.pool import ThreadPool
from pathlib import Path

from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.docker import DockerEnvironment
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel

ROWS, URL, CONCURRENCY, IMAGE = sys.argv[1:]
containers: list[str] = []


def solved(line: str) -> bool:
    row, folder = json.loads(line), Path(tempfile.mkdtemp())
    if IMAGE:
        environment = DockerEnvironment(image=IMAGE, cwd="/srv", run_args=["--rm", "--network=none"])
        containers.append(environment.container_id)
    else:
        environment = LocalEnvironment(cwd=str(folder))
    connection = {"api_base": URL, "api_key": "none"}
    model = LitellmModel(model_name="openai/planned", model_kwargs=connection, cost_tracking="ignore_errors")
    templates = {"system_template": "Use the shell.", "instance_template": "{{ task }}"}
    agent = DefaultAgent(model, environment, step_limit=5, output_path=folder / "run.json", **templates)
    agent.run(row["prompt"])
    return row["expected"] in json.dumps([m.get("content") for m in agent.messages if m.get("role") == "tool"])


lines = Path(ROWS).read_text().splitlines()
started = time.perf_counter()
with ThreadPool(int(CONCURRENCY)) as threads:
    results = threads.map(solved, lines, chunksize=1)
seconds = time.perf_counter() - started
if containers:  # it stops them slowly in the background, which would weigh on the next measurement
    subprocess.run(["docker", "rm", "--force", *containers], capture_output=True, check=False)
assert all(results)
print(len(lines) / seconds)
