"""Times one job on Flink, and one on Thalweg's embedded cluster."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from daemons import check

PEER = Path(__file__).resolve().parent.parent / "tests" / "flink-peer"
sys.path.insert(0, str(PEER))

import throughput_jobs  # noqa: E402

CHECKPOINTS = "SET 'execution.checkpointing.interval' = '10s';\n"
YAHOO_FILES = "'connector' = 'filesystem', 'path' = 'events'"


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    cpu_seconds: float


def flink(query: str, warm_up_rows: int, rows: int, *flags: str) -> Cost:
    """Of the JobManager and the TaskManager, while the job is RUNNING."""
    command = [str(PEER / "throughput"), query, str(warm_up_rows), str(rows), *flags]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    return Cost(result["seconds"], result["cpu_seconds"])


def thalweg(binaries: Path, sql: str, parallelism: int = 2, launcher: Sequence[str] = ()) -> Cost:
    """Over the whole life of the process, its start and its planning included."""
    command = [*launcher, str(binaries.resolve() / "thalweg"), "run", "-", "-p", str(parallelism)]
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run(command, input=sql, text=True, check=True)
    seconds, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def median_of_three(run: Callable[[], Cost]) -> Cost:
    return statistics.median_low([run() for _ in range(3)])


def generated_query(name: str, rows: int) -> str:
    """The very text that Flink runs."""
    return CHECKPOINTS + throughput_jobs.QUERIES[name].format(rows=rows)


def yahoo_files(rows: int) -> list[Path]:
    return sorted(throughput_jobs.ysb_data(rows).glob("events/*"))


@contextmanager
def yahoo_query(rows: int, brokers: str | None = None) -> Iterator[str]:
    """The query over the files, or over their copy in Kafka. Its counts are checked afterwards."""
    files = YAHOO_FILES.replace("events", str(yahoo_files(rows)[0].parent))
    sql = "SET 'table.local-time-zone' = 'UTC';\n" + Path(__file__).with_name("yahoo.sql").read_text()
    sql = sql.replace(YAHOO_FILES, throughput_jobs.topic_options(brokers, rows) if brokers else files)
    with tempfile.TemporaryDirectory() as out:
        yield sql.replace("'ads.csv'", f"'{throughput_jobs.WORK}/ads.csv'").replace("'counts'", f"'{out}'")
        check(throughput_jobs.has_right_counts(Path(out), rows), "Thalweg's counts are wrong")
