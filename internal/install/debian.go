package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"hearth/internal/install/download"
	"hearth/internal/proc"
)

const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// aptConfig is read after the host's, whose proxies and credentials still
// apply. Its hooks must not: they clean and refresh the system's own caches.
const aptConfig = `#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
#clear APT::Default-Release;
#clear AptCli::Hooks;
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::http::Timeout "20";
Acquire::Retries "1";
Debug::NoLocking "true";
`

// listDebianSources returns unstable, then testing, for when unstable's package
// cannot be installed or does not run. backend is a GPU back end to include, or empty.
func listDebianSources[T any](i *Installer, backend string, open func(context.Context, string) (T, error)) (sources []source[T]) {
	for _, suite := range []string{"unstable", "testing"} {
		unpack := func(ctx context.Context, root, scratch string) error {
			return i.unpackDebian(ctx, suite, backend, root, scratch)
		}
		sources = append(sources, source[T]{"Debian " + suite, appendBackend("debian", backend), unpack, open})
	}
	return sources
}

// unpackDebian unpacks llama.cpp from a Debian suite and all that it depends on,
// glibc included, into root. apt checks the signatures. It works on private
// lists and an empty package database: no root, and no change to the system.
func (i *Installer) unpackDebian(ctx context.Context, suite, backend, root, scratch string) error {
	if _, err := os.Stat(debianKeyring); err != nil {
		return errors.New("this is not a Debian system")
	}
	targets, err := proc.Output(ctx, newAptCommand("indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"))
	if err != nil {
		return err
	}
	mirror := selectDebianMirror(targets)
	if mirror == "" {
		return errors.New("apt's configuration names no Debian mirror")
	}
	options, err := createAptState(scratch, mirror, suite)
	if err != nil {
		return download.WrapDiskError(err)
	}
	archives := filepath.Join(scratch, "archives")
	installArgs := []string{"install", "--yes", "--download-only", "--no-install-recommends", "llama.cpp-tools"}
	if backend != "" {
		installArgs = append(installArgs, "libggml0-backend-"+backend)
	}
	for _, args := range [][]string{
		{"update"},
		installArgs,
		// The package's model converter works only with this version of its library.
		{"download", "python3-gguf"},
	} {
		cmd := newAptCommand(slices.Concat(options, args)...)
		cmd.Dir = archives
		if _, err := proc.Output(ctx, cmd); err != nil && args[0] != "download" { // serving needs no converter
			return err
		}
	}
	return i.unpackPackages(ctx, archives, root)
}

func (i *Installer) unpackPackages(ctx context.Context, archives, root string) error {
	names, err := fs.Glob(os.DirFS(archives), "*.deb")
	if err != nil {
		return err
	}
	progress := download.Progress{What: download.Runtime}
	for _, name := range names {
		progress.Total += download.FileSize(filepath.Join(archives, name))
	}
	for _, name := range names {
		deb := filepath.Join(archives, name)
		if _, err := proc.Output(ctx, exec.Command("dpkg-deb", "--extract", deb, root)); err != nil {
			return err
		}
		progress.Done += download.FileSize(deb)
		i.ReportProgress(progress)
	}
	return nil
}

func newAptCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("apt-get", args...)
	cmd.Env = proc.CleanEnv("APT_CONFIG", "http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE")
	return cmd
}

// selectDebianMirror picks Debian's own archive from lines of "URI SUITE COMPONENT".
// Vendors' repositories borrow its suite names, but not the -updates ones.
func selectDebianMirror(targets string) string {
	bestMirror, bestScore := "", 0
	for line := range strings.Lines(targets) {
		f := strings.Fields(line)
		if len(f) != 3 || f[2] != "main" || strings.Contains(f[0]+f[1], "security") {
			continue
		}
		score := 1
		if strings.HasSuffix(f[0], "/debian/") {
			score++
		}
		if strings.HasSuffix(f[1], "-updates") || f[1] == "sid" || f[1] == "unstable" {
			score += 2
		}
		if score > bestScore {
			bestMirror, bestScore = f[0], score
		}
	}
	return bestMirror
}

// createAptState lays out apt's state in dir and returns the options that use it.
func createAptState(dir, mirror, suite string) ([]string, error) {
	joinPath := func(name string) string { return filepath.Join(dir, name) }
	list := fmt.Sprintf("deb [signed-by=%s target=Packages] %s %s main\n", debianKeyring, mirror, suite)
	err := errors.Join(
		os.MkdirAll(joinPath("lists/partial"), 0o755),
		os.MkdirAll(joinPath("archives/partial"), 0o755),
		os.MkdirAll(joinPath("none"), 0o755),
		os.WriteFile(joinPath("empty"), nil, 0o644),
		os.WriteFile(joinPath("apt.conf"), []byte(aptConfig), 0o644),
		os.WriteFile(joinPath("sources.list"), []byte(list), 0o600),
	)
	options := []string{"--quiet", "--config-file", joinPath("apt.conf")}
	for key, name := range map[string]string{
		"Etc::SourceList": "sources.list", "Etc::SourceParts": "none",
		"Etc::Preferences": "empty", "Etc::PreferencesParts": "none",
		"State": ".", "State::Lists": "lists", "State::status": "empty", "Log": ".",
		"Cache": ".", "Cache::Archives": "archives", "Cache::pkgcache": "pkgcache.bin",
	} {
		options = append(options, "--option", "Dir::"+key+"="+joinPath(name))
	}
	return options, err
}

// openDebian runs the program through the loader of the glibc that came with
// it, from the directory where its back ends are. A GPU driver's libraries come from the host.
func openDebian(root string) (Runtime, bool) {
	server := findFile(root, "usr/bin/"+serverName)
	loader := findFile(root, "usr/lib/*-linux-*/ld-linux*.so.*")
	lib := filepath.Dir(loader)
	// --library-path replaces LD_LIBRARY_PATH, through which containers expose a driver.
	libraryPath := slices.Concat([]string{lib, filepath.Join(lib, "llama")}, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")))
	return Runtime{
		Source: "debian",
		Path:   server,
		loader: []string{loader, "--library-path", strings.Join(libraryPath, ":")},
		dir:    findFile(root, "usr/lib/*/ggml/backends*"),
	}, server != "" && loader != ""
}
