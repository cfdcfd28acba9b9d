#!/bin/sh
# Builds the release files into dist/: the program for each target, the SDK packages and the checksums.
#
#   [VERSION=1.2.3] scripts/dist.sh [OS/ARCH...]
set -eu
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
version=${version#v}
case $version in '' | *[!A-Za-z0-9.+_-]*)
	echo "dist: the version \"$version\" cannot be part of a file name; use letters, digits and . + _ -" >&2
	exit 2
	;;
esac
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 android/arm64

# dist/ is replaced only once everything has been built.
build_directory=$(mktemp -d)
trap 'rm -rf "$build_directory"' EXIT
trap 'exit 1' INT TERM
output_directory=$build_directory/dist
mkdir "$output_directory"

build_program() { # OUTPUT_PATH
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$1" ./cmd/server
}

print_licenses() { # the licence of each module in the program
	GOOS=$os GOARCH=$arch go list -deps -f '{{with .Module}}{{if not (or .Main .Replace)}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/server |
		sort -u | while read -r module directory; do
		printf '\n==== %s ====\n\n' "$module"
		find "$directory" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
	done
}

# The SDK packages take their versions from their package files.
build_sdk_packages() {
	echo "SDK packages" >&2
	make --silent node_modules
	rm -rf sdk/typescript/dist # npm pack compiles it again, without stale files
	npm pack --silent --workspace sdk/typescript --pack-destination "$output_directory" >/dev/null
	python3 -m venv "$build_directory/venv"
	"$build_directory/venv/bin/pip" wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$output_directory" ./sdk/python
	mvn -B -q -f sdk/kotlin clean package -Dmaven.test.skip >&2
	cp sdk/kotlin/target/hearth-client-*.jar "$output_directory"
}

build_sdk_packages
for target; do
	os=${target%/*} arch=${target#*/}
	name=hearth-$version-$os-$arch
	echo "$name" >&2
	if [ "$os" = android ]; then
		build_program "$output_directory/$name"
		continue
	fi
	build_program "$build_directory/$name/hearth$(GOOS=$os go env GOEXE)"
	cp -RL LICENSE README.md docs examples "$build_directory/$name"
	print_licenses >"$build_directory/$name/THIRD-PARTY-LICENSES"
	if [ "$os" = windows ]; then
		(cd "$build_directory" && python3 -m zipfile -c "$output_directory/$name.zip" "$name")
	else
		tar -czf "$output_directory/$name.tar.gz" -C "$build_directory" "$name"
	fi
done

(cd "$output_directory" && shasum -a 256 hearth* >SHA256SUMS)
rm -rf dist
mv "$output_directory" dist
ls -l dist
