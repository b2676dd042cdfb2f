#!/bin/sh
# Installs the real programs that the tests run against, where it may.
# Outside CI, a test whose program is missing is skipped.
set -eu

missing=
for package in bubblewrap ripgrep tmux; do
    dpkg -s "$package" >/dev/null 2>&1 || missing="$missing $package"
done

if [ -n "$missing" ]; then
    [ "$(id -u)" = 0 ] && as_root= || as_root="sudo -n"
    if command -v apt-get >/dev/null && $as_root true 2>/dev/null; then
        $as_root apt-get -qq update
        # shellcheck disable=SC2086
        $as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get -qq install --no-install-recommends $missing >/dev/null
    else
        echo "Some tests will be skipped. For all of them: sudo apt-get install$missing" >&2
    fi
fi
