"""The daemons of a chaos run, each on a host of its own, and what can be done to them."""

import errno
import json
import os
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

JOBMANAGERS, TASKMANAGERS, SLOTS = 3, 4, 5
PORT = 6123
DISK_SIZE = "128m"
# No host has this address, so frames that are sent to it vanish as on a cut cable.
NOBODY = "02:00:00:00:00:00"


def system(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)


@dataclass
class Daemon:
    name: str
    role: str
    host: str
    port: int
    process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"


class Cluster:
    """If it `is_isolated`, this process has network and mount namespaces of its own, with no route out."""

    def __init__(self, thalweg: str, folder: Path, is_isolated: bool):
        self.thalweg, self.folder, self.is_isolated = thalweg, folder, is_isolated
        self.disks: list[Path] = []
        self.commands: list[subprocess.Popen[bytes]] = []
        if is_isolated:
            system("mount", "-t", "tmpfs", "tmpfs", "/run")
            system("ip", "link", "add", "name", "switch", "up", "type", "bridge")
            system("ip", "address", "add", "10.0.0.1/24", "dev", "switch")
        self.jobmanagers = [self.add_host(f"jm{n}", "jobmanager", 10 + n) for n in range(JOBMANAGERS)]
        self.taskmanagers = [self.add_host(f"tm{n}", "taskmanager", 20 + n) for n in range(TASKMANAGERS)]
        self.daemons = self.jobmanagers + self.taskmanagers
        self.peers = ",".join(daemon.address for daemon in self.jobmanagers)
        for name in ("checkpoints", "out", *(daemon.name for daemon in self.taskmanagers)):
            (folder / name).mkdir()
            if is_isolated:
                system("mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE}", "tmpfs", folder / name)
                self.disks.append(folder / name)

    def add_host(self, name: str, role: str, number: int) -> Daemon:
        if not self.is_isolated:
            # A loopback host of its own, so that nobody takes the port while the daemon is down.
            host = f"127.{os.getpid() >> 8 & 255 | 1}.{os.getpid() & 255}.{number}"
            with socket.create_server((host, 0)) as free:
                return Daemon(name, role, host, free.getsockname()[1])
        system("ip", "netns", "add", name)
        system("ip", "link", "add", "name", name, "type", "veth", "peer", "name", "eth0", "netns", name)
        system("ip", "link", "set", "dev", name, "master", "switch", "up")
        system("ip", "-n", name, "address", "add", f"10.0.0.{number}/24", "dev", "eth0")
        for device in ("eth0", "lo"):
            system("ip", "-n", name, "link", "set", "dev", device, "up")
        return Daemon(name, role, f"10.0.0.{number}", PORT)

    def start(self, daemon: Daemon) -> None:
        command = [f"{self.thalweg}-{daemon.role}", "--data-dir", daemon.name, "--listen", daemon.address]
        command.append("--insecure")
        if daemon in self.jobmanagers:
            command += ["--peers", self.peers, f"-Dexecution.checkpointing.dir={self.folder}/checkpoints"]
            command += ["-Dheartbeat.interval=500ms", "-Dheartbeat.timeout=3s"]
        else:
            # So little memory that state spills.
            command += ["--jobmanager", self.peers, "--slots", str(SLOTS), "-Dtaskmanager.memory.state.max=256k"]
        enter = ["nsenter", f"--net=/run/netns/{daemon.name}"] if self.is_isolated else []
        daemon.process = self.spawn([*enter, *command], daemon.name)

    def spawn(self, command: list[str], log_name: str) -> subprocess.Popen[bytes]:
        with (self.folder / f"{log_name}.log").open("ab") as log:
            return subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def kill(self, daemon: Daemon) -> None:
        if daemon.process:
            daemon.process.kill()
            daemon.process.wait()
        daemon.process = None

    def ask(self, *arguments: str) -> Any:
        """A command's answer, or None if the cluster gives none now."""
        command = [self.thalweg, "--jobmanager", self.peers, "--output", "json", *arguments]
        try:
            done = subprocess.run(command, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=15)
        except subprocess.TimeoutExpired:
            return None
        if done.returncode != 0:
            with (self.folder / "client.log").open("ab") as log:
                log.write(done.stderr)
        return json.loads(done.stdout) if done.returncode == 0 else None

    def tell(self, *arguments: str) -> None:
        """Start a command, which the faults may well make fail."""
        self.commands.append(self.spawn([self.thalweg, "--jobmanager", self.peers, *arguments], "client"))

    def end_commands(self) -> None:
        for command in self.commands:
            command.kill()
            command.wait()

    def cut(self, sender: Daemon, receiver: Daemon) -> None:
        system("ip", "-n", sender.name, "neighbour", "replace", receiver.host, "dev", "eth0", "lladdr", NOBODY)

    def mend(self, sender: Daemon, receiver: Daemon) -> None:
        system("ip", "-n", sender.name, "neighbour", "flush", "to", receiver.host, "nud", "permanent")

    def fill(self, disk: Path) -> None:
        try:
            with (disk / ".ballast").open("ab") as ballast:
                if free := shutil.disk_usage(disk).free:
                    os.posix_fallocate(ballast.fileno(), ballast.tell(), free)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def clear(self, disk: Path) -> None:
        (disk / ".ballast").unlink(missing_ok=True)

    def close(self) -> None:
        """End every process, and keep what the small disks hold."""
        self.end_commands()
        for daemon in self.daemons:
            self.kill(daemon)
        for disk in self.disks:
            self.clear(disk)
            shutil.copytree(disk, copy := disk.with_suffix(".copy"))
            system("umount", disk)
            copy.replace(disk)
