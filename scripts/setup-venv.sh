#!/bin/sh
# Makes .venv with the locked dependencies. It needs no root and no package beyond Python itself.
set -eu
PYTHON=${PYTHON:-python3}

"$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
    echo "Abhed needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12" >&2
    exit 1
}

if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    if "$PYTHON" -c 'import ensurepip' 2>/dev/null; then
        "$PYTHON" -m venv .venv
    else
        # Debian and Ubuntu ship Python without pip. Their own pip wheel is fetched, not installed.
        "$PYTHON" -m venv --without-pip .venv
        scratch=$(mktemp -d)
        trap 'rm -rf "$scratch"' EXIT
        mkdir -p "$scratch/lists/partial" "$scratch/cache"
        set -- -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" \
            -o "APT::Sandbox::User=$(id -un)"
        (cd "$scratch" && apt-get "$@" update && apt-get "$@" download python3-pip-whl)
        dpkg-deb -x "$scratch"/python3-pip-whl*.deb "$scratch/pip"
        wheel=$(find "$scratch/pip" -name 'pip-*.whl')
        .venv/bin/python "$wheel/pip" install -q --no-index "$wheel"
    fi
fi

echo "Installing dependencies into .venv" >&2
.venv/bin/python -m pip install -q --require-hashes --no-deps -r requirements.lock
.venv/bin/python -m pip install -q --no-deps -e .
