package models

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"hearth/internal/install"
	"hearth/internal/install/download"
	"hearth/internal/models/hub"
)

// Store keeps models under the cache's models directory:
//
//	hf/OWNER/REPO[@REVISION]/FILE.gguf               downloaded
//	converted/OWNER/REPO[@REVISION]/NAME-QUANT.gguf  converted; OWNER is ".local" for a directory
//	names.json                                       the path that each name resolved to, for use offline
type Store struct{ Installer *install.Installer }

// Open parses name, fetches its model and reads that file's metadata.
func (s Store) Open(ctx context.Context, name string) (path string, metadata Metadata, err error) {
	r, err := ParseReference(name)
	if err == nil {
		path, err = s.Fetch(ctx, r)
	}
	if err == nil {
		metadata, err = ReadMetadata(path)
	}
	return path, metadata, err
}

// Fetch returns the path of the GGUF file that r names, which it downloads or
// converts unless it is in the cache.
func (s Store) Fetch(ctx context.Context, r Reference) (string, error) {
	if cached := s.FindCached(r); cached != "" {
		return cached, nil
	}
	client, p, err := s.resolvePlan(ctx, r)
	if err != nil {
		return "", err
	}
	relative := p.buildCachePath(r)
	destination, err := s.Installer.CachePath("models", relative)
	if err != nil {
		return "", err
	}
	unlock, err := download.Lock(ctx, destination, func() {
		s.Installer.ReportProgress(download.Progress{What: download.Model, Done: download.FileSize(destination + download.PartSuffix), Total: p.sumSizes()})
	})
	if err != nil {
		return "", err
	}
	defer unlock()
	// The name comes first, so that an incomplete model has one too.
	if err := s.updateNames(ctx, func(names map[string]string) { names[r.String()] = relative }); err != nil {
		return "", err
	}
	switch {
	case isComplete(destination): // under another name, or by another process
	case p.quantization != "":
		err = s.convertModel(ctx, client, r, p, destination)
	default:
		err = s.downloadFiles(ctx, client, p, filepath.Dir(destination))
	}
	return destination, err
}

// Check returns nil if Fetch would find r's files, and a cached one is valid. It downloads none.
func (s Store) Check(ctx context.Context, r Reference) (err error) {
	if cached := s.FindCached(r); cached != "" {
		_, err = ReadMetadata(cached)
	} else {
		_, _, err = s.resolvePlan(ctx, r)
	}
	return err
}

func (s Store) resolvePlan(ctx context.Context, r Reference) (client *hub.Client, p fetchPlan, err error) {
	if r.localPath != "" {
		p, err = resolveDirectory(r)
		return nil, p, err
	}
	if client, err = hub.NewClient(); err == nil {
		s.Installer.ReportProgress(download.Progress{What: download.Model})
		p, err = resolveReference(ctx, client, r)
	}
	return client, p, err
}

// FindCached returns the path of r's file if that is complete, else "". It uses no network.
func (s Store) FindCached(r Reference) string {
	names := s.readNames()
	candidates := []string{names[r.String()]}
	switch {
	case r.entry != nil: // it may have been fetched by another name
		for _, source := range r.entry.Sources() {
			pinned := source.buildReference(r.quantization)
			converted := fetchPlan{repository: pinned.repository, cacheID: source.Repository, quantization: pinned.quantization}
			candidates = append(candidates, path.Join("hf", source.Repository, pinned.subpath), converted.buildCachePath(pinned))
		}
	case r.localPath == "":
		candidates = append(candidates, path.Join("hf", formatCacheID(r.repository), listShards(r.subpath)[0]))
		if byDefault := names[Reference{repository: r.repository, subpath: r.subpath}.String()]; parseQuantization(byDefault) == r.quantization {
			candidates = append(candidates, byDefault)
		}
	default:
		if info, err := os.Stat(r.localPath); err == nil && !info.IsDir() {
			return r.localPath
		}
		p, err := resolveDirectory(r)
		if err != nil {
			return ""
		}
		if p.quantization == "" {
			return filepath.Join(r.localPath, p.files[0].Path)
		}
		candidates = []string{p.buildCachePath(r)}
	}
	for _, relative := range candidates {
		if absolute, err := s.Installer.CachePath("models", relative); err == nil && isGGUF(absolute) && isComplete(absolute) {
			return absolute
		}
	}
	return ""
}

func isComplete(model string) bool {
	return !slices.ContainsFunc(listShards(model), func(shard string) bool { return download.FileSize(shard) == 0 })
}

// buildCachePath returns the model's path, relative to the models directory.
func (p *fetchPlan) buildCachePath(r Reference) string {
	switch {
	case p.quantization == "":
		return path.Join("hf", p.cacheID, p.files[0].Path)
	case r.localPath == "":
		return path.Join("converted", p.cacheID, r.subpath, path.Base(p.repository.ID)+"-"+p.quantization+".gguf")
	}
	// The name changes with the files, so that weights that were trained again are converted again.
	directory := fmt.Sprintf("%s-%.4x", filepath.Base(r.localPath), sha256.Sum256([]byte(r.localPath)))
	return path.Join("converted", ".local", directory, p.hashFiles()+"-"+p.quantization+".gguf")
}

func (p *fetchPlan) hashFiles() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, p.files)))
}

// downloadFiles fetches p's files into directory.
func (s Store) downloadFiles(ctx context.Context, client *hub.Client, p fetchPlan, directory string) error {
	total := p.sumSizes()
	if err := download.CheckFreeSpace(directory, p.countMissingBytes(directory)); err != nil {
		return err
	}
	var completed int64
	for _, file := range p.files {
		destination := filepath.Join(directory, path.Base(file.Path))
		// A file that an interrupted fetch left may be another revision's. As a part file it is verified again.
		_ = os.Rename(destination, destination+download.PartSuffix)
		err := client.DownloadFile(ctx, p.repository, file, destination, func(done, size int64) {
			s.Installer.ReportProgress(download.Progress{What: download.Model, Done: completed + done, Total: max(total, completed+size)})
		})
		if err != nil {
			return err
		}
		completed += download.FileSize(destination)
	}
	return nil
}

// countMissingBytes returns how much of p's files is not yet in directory.
func (p *fetchPlan) countMissingBytes(directory string) int64 {
	missing := p.sumSizes()
	for _, file := range p.files {
		destination := filepath.Join(directory, path.Base(file.Path))
		missing -= download.FileSize(destination) + download.FileSize(destination+download.PartSuffix)
	}
	return missing
}
