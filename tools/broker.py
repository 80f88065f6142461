"""A real one-node Apache Kafka on loopback, for the tests and for `make kafka`."""

import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

JARS = Path(__file__).parents[1] / ".tools/kafka"
JAVA = [
    *("java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{JARS}/*"),
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]
PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAIN
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAIN:PLAINTEXT,SECURE:SASL_SSL
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=2097152
"""


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


class Broker:
    def __init__(self, folder, port=None, secure="", format_flags=(), host="127.0.0.1"):
        """With `secure` properties there is a second listener, for SASL over TLS."""
        spare, controller, secure_port = free_ports(3)
        self._port, self._folder, self._process = port or spare, folder, None
        self.address, self.secure_address = f"{host}:{self._port}", f"127.0.0.1:{secure_port}"
        listeners = f"PLAIN://{self.address}" + (f",SECURE://{self.secure_address}" * bool(secure))
        self._file = folder / "server.properties"
        self._file.write_text(
            f"{PROPERTIES}{secure}\nlog.dirs={folder / 'data'}\n"
            f"listeners={listeners},CONTROLLER://127.0.0.1:{controller}\n"
            f"controller.quorum.bootstrap.servers=127.0.0.1:{controller}\n"
        )
        storage = ["kafka.tools.StorageTool", "format", "--standalone", "-c", self._file]
        cluster = ["-t", "c2x1aWNlZ2F0ZS1sb2NhbA"]
        subprocess.run([*JAVA, *storage, *cluster, *format_flags], check=True, capture_output=True)

    def start(self):
        log = self._folder / "broker.log"
        announce = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"
        with log.open("w") as out:
            command = [*JAVA, announce, "kafka.Kafka", self._file]
            self._process = subprocess.Popen(command, stdout=out, stderr=out)
        while "Kafka Server started" not in log.read_text():
            if self._process.poll() is not None:
                raise RuntimeError(f"The broker did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def wait(self):
        self._process.wait()

    def kill(self):
        self._process.kill()
        self.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as scratch,
        Broker(Path(scratch), 9092) as broker,
    ):
        print(f"Kafka is on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
        broker.wait()
