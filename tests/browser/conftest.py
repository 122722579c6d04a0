"""A real cluster and a real Chromium for each test. THALWEG_BIN names the folder of the programs."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

ADMIN, READER = "admin-0123456789abcdef", "reader-0123456789abcdef"
PATIENCE_S = 60
expect.set_options(timeout=PATIENCE_S * 1000)


def free_addresses(count: int) -> list[str]:
    """They are on a loopback host that no other test uses."""
    host = f"127.2.{os.getpid() % 256}.1"
    servers = [socket.create_server((host, 0)) for _ in range(count)]
    addresses = [f"{host}:{server.getsockname()[1]}" for server in servers]
    for server in servers:
        server.close()
    return addresses


class Cluster:
    """Three JobManagers that ask for tokens. Its console is that of one which does not lead."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.daemons = folder, dict[str, subprocess.Popen[bytes]]()
        addresses = free_addresses(6)
        self.http = dict(zip(addresses[:3], addresses[3:], strict=True))
        self.environment = os.environ | {"THALWEG_JOBMANAGER": ",".join(self.http), "THALWEG_TOKEN": ADMIN}
        (folder / "tokens").write_text(f"admin {ADMIN}\nread-only {READER}\n")
        self.url = ""

    def start(self) -> None:
        for address, http in self.http.items():
            flags = ["--listen", address, "--http", http, "--peers", ",".join(self.http)]
            settings = [f"-Dexecution.checkpointing.dir={self.folder}/checkpoints", "-Dheartbeat.interval=200ms"]
            self.daemon(address, "jobmanager", *flags, *settings, "-Dheartbeat.timeout=1min")
        self.add_taskmanager("first")
        leader = self.thalweg("cluster")["leader"]
        self.url = "http://" + next(http for address, http in self.http.items() if address != leader)

    def daemon(self, name: str, role: str, *flags: str) -> None:
        command = [f"{os.environ['THALWEG_BIN']}/thalweg-{role}", "--data-dir", name, "-Dsecurity.tokens-file=tokens"]
        self.daemons[name] = subprocess.Popen([*command, *flags], cwd=self.folder, env=self.environment)

    def add_taskmanager(self, name: str) -> None:
        before = len(self.thalweg("cluster")["taskmanagers"])
        self.daemon(name, "taskmanager", "--slots", "4")
        wait_until(lambda: len(self.thalweg("cluster")["taskmanagers"]) > before)

    def thalweg(self, *arguments: str) -> Any:
        command = [f"{os.environ['THALWEG_BIN']}/thalweg", *arguments, "--output", "json", "--connect-timeout", "1min"]
        return json.loads(subprocess.check_output(command, cwd=self.folder, env=self.environment))

    def submit(self, name: str, script: str, *flags: str) -> None:
        (self.folder / "job.sql").write_text(script)
        self.thalweg("submit", "job.sql", "--name", name, *flags)


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    cluster = Cluster(tmp_path)
    try:
        cluster.start()
        yield cluster
    finally:
        for daemon in cluster.daemons.values():
            daemon.kill()
            daemon.wait()


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    # Chromium's sandbox does not start as root.
    flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--disable-background-networking"]
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=path, args=flags, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def page(browser: Browser, cluster: Cluster) -> Iterator[Page]:
    """It fails the test on a script's error, or on anything that the content security policy blocks."""
    page = browser.new_page(viewport={"width": 1280, "height": 860}, base_url=cluster.url)
    page.set_default_timeout(PATIENCE_S * 1000)
    faults: list[str] = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: faults.extend([message.text] * ("Content Security Policy" in message.text)))
    yield page
    page.close()
    assert not faults


def sign_in(page: Page, token: str = ADMIN, path: str = "/") -> None:
    page.goto(path)
    page.get_by_label("Token").fill(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def press(page: Page, name: str) -> None:
    """Presses the button or follows the link with this name."""
    page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).click()


def shoot(page: Page, name: str) -> None:
    """Saves a screenshot if THALWEG_SCREENSHOTS names a folder."""
    if folder := os.environ.get("THALWEG_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)
