#!/usr/bin/env python3
"""Runs real Apache Kafka from its Maven jars, with no Docker. It needs Java 17 and Maven."""

import argparse
import base64
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ottla"
CURRENT = "4.4.0"
ARTIFACTS = {
    "4.4.0": ["org.apache.kafka:kafka_2.13:4.4.0", "org.apache.kafka:kafka-tools:4.4.0"],
    "3.9.1": ["org.apache.kafka:kafka_2.13:3.9.1"],
    "2.8.2": ["org.apache.kafka:kafka_2.13:2.8.2"],
    # The ZooKeeper that came with 2.1 cannot resolve addresses on Java 17.
    "2.1.1": ["org.apache.kafka:kafka_2.12:2.1.1", "org.apache.zookeeper:zookeeper:3.5.9"],
}
# These run briefly on a small machine, where the optimising compiler costs more than it saves.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"]
START_SECONDS = 120


def jars(name: str, artifacts: list[str]) -> Path:
    """A folder of Maven artifacts and what they need, downloaded the first time. Each is GROUP:NAME:VERSION[:KIND]."""
    home = CACHE / name
    if not (home / "libs").is_dir():
        home.mkdir(parents=True, exist_ok=True)
        tags = ("groupId", "artifactId", "version", "classifier")
        entries = [
            "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, artifact.split(":"), strict=False))
            for artifact in artifacts
        ]
        (home / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>ottla</groupId><artifactId>jars</artifactId>"
            f"<version>0</version><dependencies>{''.join(f'<dependency>{entry}</dependency>' for entry in entries)}"
            "</dependencies></project>"
        )
        options = [
            "-DincludeScope=runtime",
            "-DoutputDirectory=new",
            "-DexcludeArtifactIds=slf4j-log4j12,slf4j-reload4j",
        ]
        subprocess.run(
            ["mvn", "-q", "-B", "dependency:copy-dependencies", *options], cwd=home, stdout=sys.stderr, check=True
        )
        (home / "new").rename(home / "libs")
    return home / "libs"


def classpath(version: str = CURRENT) -> str:
    return str(jars(f"kafka-{version}", [*ARTIFACTS[version], "org.slf4j:slf4j-simple:1.7.36"]) / "*")


def free_ports(count: int) -> list[int]:
    """Ports below the ephemeral range, so that no outgoing connection takes one while its node is down."""
    ports: list[int] = []
    port = 20000 + os.getpid() * 7 % 10000
    while len(ports) < count:
        port += 1
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.append(port)
    return ports


@dataclass
class Cluster:
    """A cluster whose settings, data, logs and process ids are all in one folder."""

    folder: Path

    def start(
        self, version: str = CURRENT, nodes: int = 1, settings: list[str] | None = None, quick: bool = True
    ) -> str:
        """Starts an empty cluster, and gives its bootstrap addresses.

        In a setting, `{port}` is the node's own. On one node, `{port:NAME}` is a free port for each name.
        """
        self.folder.mkdir(parents=True)
        (self.folder / "java").write_text(
            "\n".join(["java", "-Xmx1g", *(QUICK_JVM if quick else []), "-cp", classpath(version)])
        )
        marks = sorted(set(re.findall(r"\{port:\w+\}", "".join(settings or []))))
        *ports, zookeeper_port = free_ports(2 * nodes + len(marks) + 1)
        named = dict(zip(marks, ports[2 * nodes :], strict=True))
        uses_zookeeper = version.startswith("2.")
        if uses_zookeeper:
            zookeeper = self.folder / "zookeeper.cfg"
            zookeeper.write_text(
                f"clientPortAddress=127.0.0.1\nclientPort={zookeeper_port}\ntickTime=1000\ndataDir={self.folder}/zookeeper.data\n"
            )
            self._launch("zookeeper", "org.apache.zookeeper.server.ZooKeeperServerMain", str(zookeeper))
        voters = ",".join(f"{node + 1}@127.0.0.1:{ports[nodes + node]}" for node in range(nodes))
        cluster_id = base64.urlsafe_b64encode(b"\0" + os.urandom(15)).decode().rstrip("=")
        for node in range(1, nodes + 1):
            client = f"PLAINTEXT://127.0.0.1:{ports[node - 1]}"
            lines = [
                f"log.dirs={self.folder}/{node}.data",
                f"advertised.listeners={client}",
                "group.initial.rebalance.delay.ms=0",
            ]
            lines += [f"group.consumer.{name}.interval.ms=500" for name in ("heartbeat", "min.heartbeat")]
            lines += ["transaction.abort.timed.out.transaction.cleanup.interval.ms=500"]
            for topic in ("offsets.topic", "transaction.state.log"):
                lines += [f"{topic}.replication.factor={min(nodes, 3)}", f"{topic}.num.partitions=3"]
            lines += [f"transaction.state.log.min.isr={1 if nodes < 3 else 2}"]
            if uses_zookeeper:
                lines += [f"broker.id={node}", f"listeners={client}", f"zookeeper.connect=127.0.0.1:{zookeeper_port}"]
                lines += ["zookeeper.connection.timeout.ms=60000", "zookeeper.session.timeout.ms=6000"]
            else:
                lines += [f"node.id={node}", "process.roles=broker,controller", "controller.listener.names=CONTROLLER"]
                lines += [
                    f"listeners={client},CONTROLLER://127.0.0.1:{ports[nodes + node - 1]}",
                    f"controller.quorum.voters={voters}",
                ]
            own = {"{port}": ports[node - 1], "{controller_port}": ports[nodes + node - 1], "{node}": node}
            for line in settings or []:
                for mark, value in (own | named).items():
                    line = line.replace(mark, str(value))
                lines.append(line)
            self._properties(node).write_text("\n".join(lines) + "\n")
        if not uses_zookeeper:
            tool = [*self._java(), "kafka.tools.StorageTool", "format", "-t", cluster_id, "-c"]
            formatting = [
                subprocess.Popen(
                    [*tool, self._properties(n + 1)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
                )
                for n in range(nodes)
            ]
            for process in formatting:
                said = process.communicate()[0]
                if process.returncode:
                    raise RuntimeError(f"Kafka refused its settings:\n{said[-2000:]}")
        self.resume(*range(1, nodes + 1))
        return ",".join(f"127.0.0.1:{port}" for port in ports[:nodes])

    def resume(self, *nodes: int) -> None:
        """Starts nodes on their data, and waits until they serve."""
        for node in nodes:
            self._launch(str(node), "kafka.Kafka", str(self._properties(node)))
        deadline = time.monotonic() + START_SECONDS
        for node in nodes:
            log = self.folder / f"{node}.log"
            while not any(
                mark in log.read_text()
                for mark in ("Kafka Server started", "] started (", f"[KafkaServer id={node}] started")
            ):
                if self.pid(str(node)) is None or time.monotonic() > deadline:
                    raise RuntimeError(f"node {node} did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.1)

    def kill(self, name: str) -> None:
        """Ends a node with no warning."""
        while (pid := self.pid(name)) is not None:
            os.kill(pid, signal.SIGKILL)
            time.sleep(0.05)

    def stop(self) -> None:
        """Ends every node and deletes the folder."""
        for file in self.folder.glob("*.pid"):
            self.kill(file.stem)
        shutil.rmtree(self.folder, ignore_errors=True)

    def pid(self, name: str) -> int | None:
        """A node's process, if it is running and the id has not gone to another program."""
        try:
            pid = int((self.folder / f"{name}.pid").read_text())
            return pid if str(self.folder) in Path(f"/proc/{pid}/cmdline").read_text() else None
        except OSError:
            return None

    def _properties(self, node: int) -> Path:
        return self.folder / f"{node}.properties"

    def _java(self) -> list[str]:
        return (self.folder / "java").read_text().splitlines()

    def _launch(self, name: str, *arguments: str) -> None:
        with (self.folder / f"{name}.log").open("w") as log:
            command = [*self._java(), "-Dzookeeper.admin.enableServer=false", *arguments]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        (self.folder / f"{name}.pid").write_text(str(process.pid))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    download = commands.add_parser("classpath", help="download a release and print its classpath")
    start = commands.add_parser("start", help="start an empty cluster and print its bootstrap addresses")
    kill = commands.add_parser("kill", help="end one node with SIGKILL")
    resume = commands.add_parser("resume", help="start a killed node again")
    stop = commands.add_parser("stop", help="end the cluster and delete its folder")
    for command in (download, start):
        command.add_argument("--version", choices=ARTIFACTS, default=CURRENT)
    for command in (start, kill, resume, stop):
        command.add_argument("folder", type=lambda path: Cluster(Path(path).resolve()))
    for command in (kill, resume):
        command.add_argument("node", type=int)
    start.add_argument("--nodes", type=int, default=1)
    start.add_argument("-X", dest="settings", action="append", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    match arguments.command:
        case "classpath":
            print(classpath(arguments.version))
        case "start":
            print(arguments.folder.start(arguments.version, arguments.nodes, arguments.settings))
        case "kill":
            arguments.folder.kill(str(arguments.node))
        case "resume":
            arguments.folder.resume(arguments.node)
        case _:
            arguments.folder.stop()


if __name__ == "__main__":
    main()
