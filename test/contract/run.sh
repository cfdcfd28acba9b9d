#!/usr/bin/env bash
# Runs schemathesis against the real binary on the mock engine.
# Usage: test/contract/run.sh [SECONDS [SEED]]
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/cache.sh
. scripts/cache.sh

version=4.32.5
seconds=${1:-35} seed=${2:-1}
[[ $seconds =~ ^[1-9][0-9]*$ && $seed =~ ^[0-9]+$ ]] || exit_with_error "usage: run.sh [SECONDS [SEED]]"

venv=$cache_directory/tools/schemathesis-$version
(
	acquire_lock schemathesis
	[[ -e $venv/installed ]] && exit
	python3 -m venv --clear "$venv"
	"$venv/bin/pip" install --quiet --disable-pip-version-check "schemathesis==$version"
	touch "$venv/installed"
)

root=$PWD work_directory=$(mktemp -d) pids=()
trap 'kill "${pids[@]}" 2>/dev/null; wait; rm -rf "$work_directory"' EXIT
go build -buildvcs=false -o "$work_directory/" ./cmd/server ./test/mockengine
cd "$work_directory" # schemathesis keeps its examples in the working directory

# Both programs end with their stdin, a pipe that only this script holds open.
mkfifo stdin_pipe ready
exec 3<>stdin_pipe

# start_program runs a program, and sets $url from its ready line.
start_program() {
	"$@" <stdin_pipe >ready 3>&- &
	pids+=($!)
	read -r url <ready || exit_with_error "$1 did not start"
	url=${url#*:\"} url=${url%\"*}
}

start_program ./mockengine
HEARTH_RUNTIME_SOURCE=debian start_program ./server --engine-url "$url" --model mock --addr 127.0.0.1:0 --token contract --log-level error --exit-with-stdin

SCHEMATHESIS_HOOKS=$root/test/contract/hooks.py PYTHONDONTWRITEBYTECODE=1 \
	"$venv/bin/schemathesis" --config-file "$root/test/contract/schemathesis.toml" run "$root/api/openapi.yaml" \
	--url "$url" --header 'Authorization: Bearer contract' --seed "$seed" --max-time "$seconds"
curl -fsS -o /dev/null "$url/healthz"
