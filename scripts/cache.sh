# shellcheck shell=bash
# Sourced by the other scripts. Sets $cache_directory to Hearth's cache directory, absolute.

case $(uname) in
Darwin) cache_directory=$HOME/Library/Caches/hearth ;;
*) cache_directory=${XDG_CACHE_HOME:-$HOME/.cache}/hearth ;;
esac
cache_directory=${HEARTH_CACHE_DIR:-$cache_directory}
[[ $cache_directory == /* ]] || cache_directory=$PWD/$cache_directory

exit_with_error() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# acquire_lock NAME waits for other runs, and holds the lock until the script ends.
# macOS has no flock; there, do not run two at once.
acquire_lock() {
	mkdir -p "$cache_directory/tools"
	exec 9>"$cache_directory/tools/$1.lock"
	if command -v flock >/dev/null; then flock 9; fi
}
