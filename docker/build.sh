#!/usr/bin/env bash
# The Dockerfile's build stage: puts agent-init and Berth's Python SDK under DESTINATION.
#
# usage: build.sh REQUIREMENT DESTINATION
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../scripts/lib.sh"
cd "$root"

sdk=$1 destination=$2 binary=prebuilt/agent-init
if [ ! -f $binary ]; then
    install_build_packages
    make
    binary=build/agent-init
fi
install -D -m 755 $binary "$destination/usr/local/bin/agent-init"

[ ! -d prebuilt/wheels ] || export PIP_NO_INDEX=1 PIP_FIND_LINKS=prebuilt/wheels
python3 -m pip install --quiet --no-cache-dir --disable-pip-version-check --ignore-installed \
    --no-warn-script-location --root-user-action ignore --root "$destination" "$sdk"
