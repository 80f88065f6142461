"""Finding, installing and starting a `tritonserver`."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

from sluicegate.errors import SluicegateError

LOOPBACK = "127.0.0.1"
_HOME = Path(sys.prefix) / "share/sluicegate/triton"
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_PACKAGES = _HOME / f"lib/python{_PYTHON}/site-packages"
_INSTALLED = _PACKAGES / "pytriton/tritonserver/bin/tritonserver"
_STUB = "triton_python_backend_stub"
# NVIDIA's wheel holds a real server, whose backend was built for NumPy 1.
_WHEELS = ("nvidia-pytriton==0.7.0", "numpy==1.26.4")


def install() -> Path:
    """Into an environment of its own, which sees this one's packages behind its NumPy."""
    venv.create(_HOME, clear=True, symlinks=True, with_pip=True)
    pip = [str(_HOME / "bin/python"), "-m", "pip", "--disable-pip-version-check", "install"]
    if subprocess.run([*pip, "--quiet", "--no-deps", "--no-compile", *_WHEELS]).returncode:
        raise SluicegateError("pip could not install Triton. Its wheel is for Linux only.")
    sites = "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    (_PACKAGES / "sluicegate.pth").write_text(sites)
    root = _INSTALLED.parents[1]
    stub = Path(
        shutil.copy(root / "python_backend_stubs" / _PYTHON / _STUB, root / "backends/python")
    )
    for program in (stub, _INSTALLED):
        program.chmod(0o755)
    return _INSTALLED


@dataclass(frozen=True)
class Triton:
    program: Path

    @classmethod
    def find(cls, named: Path | None) -> "Triton":
        candidates = [str(named)] if named else [str(_INSTALLED), "tritonserver"]
        if found := next(filter(None, map(shutil.which, candidates)), None):
            return cls(Path(found).resolve())
        raise SluicegateError(
            f"There is no {named or 'tritonserver'}. Run `sluicegate triton install`, which takes "
            "NVIDIA's from PyPI, or name yours in SLUICEGATE_TRITON_SERVER."
        )

    def command(
        self, repository: Path, port: int, shm_prefix: str, traces: str | None
    ) -> list[str]:
        tracing = (
            "mode=opentelemetry",
            f"opentelemetry,url={traces}",
            "level=TIMESTAMPS",
            "rate=0",
        )
        return [
            str(self.program),
            f"--model-repository={repository}",
            f"--backend-directory={self.program.parents[1] / 'backends'}",
            f"--backend-config=python,shm-region-prefix-name={shm_prefix}",
            "--backend-config=python,stub-timeout-seconds=5",
            "--disable-auto-complete-config",
            f"--grpc-address={LOOPBACK}",
            f"--grpc-port={port}",
            # Its defaults drop a client that pings more than once in five minutes.
            "--grpc-http2-min-recv-ping-interval-without-data=500",
            "--grpc-http2-max-ping-strikes=0",
            "--allow-http=false",
            "--allow-metrics=false",
            "--log-info=false",
            *(f"--trace-config={option}" for option in tracing if traces),
        ]

    def environment(self) -> dict[str, str]:
        """Its models run on the first `python3` on the path."""
        if self.program != _INSTALLED.resolve():
            return {}
        paths = {"PATH": _HOME / "bin", "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}
        return {
            name: os.pathsep.join(filter(None, (str(path), os.environ.get(name))))
            for name, path in paths.items()
        }
