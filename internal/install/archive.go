package install

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// unpackArchive unpacks a .zip or, of a .tar.gz, the entries whose names start
// with one of prefixes. No name or link in the archive can reach outside dir.
func unpackArchive(archive, dir string, prefixes ...string) (err error) {
	if strings.HasSuffix(archive, ".zip") {
		err = unpackZip(archive, dir)
	} else {
		err = unpackTar(archive, dir, prefixes)
	}
	if err != nil {
		return fmt.Errorf("unpack %s: %w", filepath.Base(archive), err)
	}
	return nil
}

func unpackZip(archive, dir string) error {
	z, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	return errors.Join(os.CopyFS(dir, z), z.Close())
}

func unpackTar(archive, dir string, prefixes []string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	f, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	decompressed, err := gzip.NewReader(f)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(decompressed); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(h.Name, prefix) }) {
			err = unpackTarEntry(root, h, entries)
		}
		if err != nil {
			return err
		}
	}
}

func unpackTarEntry(root *os.Root, h *tar.Header, content io.Reader) error {
	isLink := h.Typeflag == tar.TypeSymlink || h.Typeflag == tar.TypeLink
	if h.Typeflag != tar.TypeReg && !isLink {
		return nil // directories are made as needed, and a runtime has no devices
	}
	if err := root.MkdirAll(filepath.Dir(h.Name), 0o755); err != nil {
		return err
	}
	switch {
	case isLink && !filepath.IsLocal(h.Linkname):
		return fmt.Errorf("link %s leads out of its directory", h.Name)
	case h.Typeflag == tar.TypeLink:
		return root.Link(h.Linkname, h.Name)
	case h.Typeflag == tar.TypeSymlink:
		return root.Symlink(h.Linkname, h.Name)
	}
	f, err := root.OpenFile(h.Name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644|h.FileInfo().Mode()&0o111)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}
