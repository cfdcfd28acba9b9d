#!/usr/bin/env bash
# Installs a program that the tests need, unless it is already installed: chromium.
set -euo pipefail
cd "$(dirname "$0")/.."

can_use_apt() { command -v apt-get >/dev/null && [[ $(id -u) == 0 ]]; }

install_package() {
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1" >/dev/null
}

install_chromium() {
  node web/test/chromium.ts && return
  # Ubuntu has no chromium package, only a snap.
  if can_use_apt && install_package chromium && node web/test/chromium.ts; then return; fi
  # Playwright installs into the user's cache directory, which needs no root.
  npx --no-install playwright-core install --no-shell chromium
}

case ${1:-} in
  chromium) install_chromium ;;
  *)
    echo "Usage: $0 chromium" >&2
    exit 2
    ;;
esac
