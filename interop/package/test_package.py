import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest
from harness import free_port, server

ROOT = Path(__file__).resolve().parents[2]
CRATES = sorted(path.name for path in (ROOT / "crates").iterdir())


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[-6000:]}"
    return done.stdout


def forget_earlier_packages():
    """Cargo takes a version as proof that what it once unpacked and built is current."""
    run("cargo", "clean", *(f"--package={name}" for name in CRATES), cwd=ROOT)
    home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    for name in CRATES:
        # A registry with no host's name is a local one, such as `cargo package` makes.
        for unpacked in home.glob(f"registry/src/-*/{name}-[0-9]*"):
            shutil.rmtree(unpacked)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """The folder of each package, unpacked."""
    archives = Path(os.environ["CARGO_TARGET_DIR"]) / "package"
    shutil.rmtree(archives, ignore_errors=True)
    forget_earlier_packages()
    run("cargo", "package", "--workspace", "--locked", "--allow-dirty", cwd=ROOT)
    folder = tmp_path_factory.mktemp("packages")
    for archive in archives.glob("*.crate"):
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
    return {path.name.rpartition("-")[0]: path for path in folder.iterdir()}


@pytest.fixture(params=["packages", "git"])
def source(request, tmp_path):
    """What `cargo install` and a manifest are given to find riband, for use in `tmp_path`."""
    if request.param == "git":
        return ["--git", ROOT.as_uri(), "riband-cli"], f'{{ git = "{ROOT.as_uri()}" }}'
    packages = request.getfixturevalue("packages")
    # The packages stand in for the registry's copies of themselves.
    patches = [f'{name} = {{ path = "{path}" }}' for name, path in packages.items()]
    config = tmp_path / ".cargo" / "config.toml"
    config.parent.mkdir()
    config.write_text("\n".join(["[patch.crates-io]", *patches]))
    version = packages["riband"].name.rpartition("-")[2]
    return ["--path", packages["riband-cli"], "--config", config], f'"{version}"'


def test_each_package_has_its_licence_and_readme(packages):
    for name in CRATES:
        manifest = tomllib.loads((ROOT / "crates" / name / "Cargo.toml").read_text())
        if manifest["package"].get("publish", True):
            assert (packages[name] / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
            assert "riband" in (packages[name] / "README.md").read_text()


def test_the_installed_binary_runs_the_demo(source, tmp_path):
    run("cargo", "install", "--debug", "--root", tmp_path, *source[0], cwd=tmp_path)
    assert "hello-service" in run(tmp_path / "bin" / "riband", "demo", cwd=tmp_path)


def readme_example():
    """The README's first Rust block."""
    readme = (ROOT / "README.md").read_text()
    return re.search(r"```rust[^\n]*\n(.*?)```", readme, re.DOTALL)[1]


def test_a_new_crate_runs_the_readmes_example(source, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "main.rs").write_text(readme_example())
    (tmp_path / "Cargo.toml").write_text(
        '[package]\nname = "newcomer"\nedition = "2024"\n[dependencies]\n'
        f"riband = {source[1]}\n"
        'tokio = { version = "1", features = ["macros", "rt-multi-thread"] }\n'
    )
    run("cargo", "build", cwd=tmp_path)

    alive, dead = free_port(), free_port()
    (tmp_path / "hello").write_text("hello from an instance")
    (tmp_path / "application.properties").write_text(
        f"hello-service.ribbon.listOfServers=127.0.0.1:{dead},127.0.0.1:{alive}\n"
    )
    instance = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(alive)]
    with server(instance, alive, tmp_path / "instance.log"):
        assert "hello from an instance" in run("cargo", "run", "-q", cwd=tmp_path)
