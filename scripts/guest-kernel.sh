#!/bin/sh
# Downloads the distribution's kernel package for the microVM's tests. It is not installed.
set -eu
into="$(cd "$(dirname "$0")/.." && pwd)/.venv/servers"
[ -f "$into/kernel.deb" ] && exit
package=$(apt-cache depends linux-image-cloud-amd64 2>/dev/null | awk '/Depends/ { print $2; exit }')
if [ -z "$package" ]; then
    echo "The microVM's tests will be skipped. For them, put a kernel package at $into/kernel.deb" >&2
    exit
fi
mkdir -p "$into"
cd "$into"
apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$package"
mv "$package"_*.deb kernel.deb
