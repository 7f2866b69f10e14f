# shellcheck shell=bash
# Sourced by every suite: installs programs under target/interop and runs pytest.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
TOOLS=${RIBAND_TOOLS:-$ROOT/target/interop}
mkdir -p "$TOOLS"

# conda_install PACKAGE...: each gets a prefix of its own, which goes on PATH.
conda_install() {
  if ! command -v micromamba >/dev/null; then
    echo "interop: micromamba is needed to install $*; see https://mamba.readthedocs.io" >&2
    exit 1
  fi
  local package prefix
  for package in "$@"; do
    prefix=$TOOLS/conda/${package%%[=<>]*}
    [ -d "$prefix/conda-meta" ] || micromamba create -q -y -p "$prefix" -c conda-forge "$package"
    PATH=$prefix/bin:$prefix/sbin:$PATH
  done
}

# apt_install PACKAGE...: Debian's packages, for what conda-forge lacks.
apt_install() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  local as_root=()
  [ "$(id -u)" -eq 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@"
}

# pip_install PACKAGE...: into one virtual environment, which goes on PATH.
pip_install() {
  [ -d "$TOOLS/venv" ] || python3 -m venv "$TOOLS/venv"
  "$TOOLS/venv/bin/pip" install -q --disable-pip-version-check "$@"
  PATH=$TOOLS/venv/bin:$PATH
}

# build_riband: exports RIBAND, the binary under test, building it unless it is already set.
build_riband() {
  [ -n "${RIBAND:-}" ] && return
  cargo build -q --manifest-path "$ROOT/Cargo.toml" -p riband-cli
  export RIBAND=${CARGO_TARGET_DIR:-$ROOT/target}/debug/riband
}

# run_pytest ARGUMENT...: with support/harness.py importable.
run_pytest() {
  pip_install pytest
  PYTHONPATH=$ROOT/interop/support "$TOOLS/venv/bin/python" -m pytest -q -p no:cacheprovider "$@"
}

# build_estate: the Java programs of examples/spring-estate.
build_estate() {
  mvn -q -B -f "$ROOT/examples/spring-estate/java" package
}
