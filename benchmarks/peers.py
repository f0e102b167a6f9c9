"""The peers' own virtual environments, in `benchmarks/.peers/`."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

FOLDER = Path(__file__).parent / ".peers"
RELEASE = "79c3063"
# Apart, because rejax 0.1.3 fails with gymnax 1.x.
PACKAGES = {
    "sb3": ["torch==2.13.0", "stable-baselines3==2.9.2", "sb3-contrib==2.9.2", "sbx-rl==0.28.0"],
    "rejax": ["rejax==0.1.3", "gymnax<1"],
    # With symgraph too, so that one process can build what each makes of a zoo file.
    "zoo": [
        *("torch==2.13.0", "rl_zoo3==2.9.2", "gymnasium[box2d,mujoco]", "minigrid"),
        f"--editable={FOLDER.parents[1]}[atari,yaml]",
    ],
}


def release() -> Path:
    """A folder with the first release of symgraph, taken from this clone's history."""
    if not (folder := FOLDER / RELEASE).exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=FOLDER.parents[1])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def python_for(library: str, cuda: str | None = None) -> str:
    """The interpreter that has `library`, which is installed first if need be.

    `cuda` names a build of JAX for a GPU, such as cuda13. PyTorch's own has one.
    """
    name = {"sbx": "sb3"}.get(library, library)
    if name not in PACKAGES:
        return sys.executable
    packages = PACKAGES[name]
    if cuda and library != "sb3":
        name, packages = f"{name}-{cuda}", [*packages, f"jax[{cuda}]"]
    python, done = FOLDER / name / "bin" / "python", FOLDER / name / "installed"
    wanted = " ".join(packages)
    if not done.exists() or done.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", FOLDER / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        done.write_text(wanted)
    return str(python)
