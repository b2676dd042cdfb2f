#!/bin/sh
# Makes .venv with the locked dependencies. It needs no root and no package beyond Python itself.
set -eu
PYTHON=${PYTHON:-python3}

"$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
    echo "Abhed needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12" >&2
    exit 1
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Unpacks one of the system's own packages into $scratch/files, without installing it.
unpack() {
    mkdir -p "$scratch/lists/partial" "$scratch/cache"
    apt="apt-get -qq -o Dir::State::Lists=$scratch/lists -o Dir::Cache=$scratch/cache"
    apt="$apt -o APT::Sandbox::User=$(id -un)"
    (cd "$scratch" && $apt update && $apt download "$1")
    dpkg-deb -x "$scratch/$1"_*.deb "$scratch/files"
}

if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    if "$PYTHON" -c 'import ensurepip' 2>/dev/null; then
        "$PYTHON" -m venv .venv
    else
        # Debian and Ubuntu ship Python without pip.
        "$PYTHON" -m venv --without-pip .venv
        unpack python3-pip-whl
        wheel=$(find "$scratch/files" -name 'pip-*.whl')
        .venv/bin/python "$wheel/pip" install -q --no-index "$wheel"
    fi
fi

# The local engine needs OpenMP, which a minimal system lacks. The Makefile points to this copy.
if command -v apt-get >/dev/null &&
    ! "$PYTHON" -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null; then
    unpack libgomp1
    mkdir -p .venv/native
    cp "$(find "$scratch/files" -name libgomp.so.1)" .venv/native/
fi

echo "Installing dependencies into .venv" >&2
.venv/bin/python -m pip install -q --require-hashes --no-deps -r requirements.lock
.venv/bin/python -m pip install -q --no-deps -e .
