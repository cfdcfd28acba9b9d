package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"hearth/internal/models/hub"
)

// fetchPlan names the files that make up a model.
type fetchPlan struct {
	repository hub.Repository // the zero value for a local directory
	// cacheID is the repository's directory in the cache.
	cacheID string
	files   []hub.File
	// quantization is set if files are safetensors to convert.
	quantization string
}

// resolveReference finds the files of a catalog or hub name, and checks that
// the hub serves them. It downloads none.
func resolveReference(ctx context.Context, client *hub.Client, r Reference) (fetchPlan, error) {
	if r.entry == nil {
		return resolveRepository(ctx, client, r, findPinnedSource(r))
	}
	var failure error
	for _, source := range r.entry.Sources() {
		p, err := resolveRepository(ctx, client, source.buildReference(r.quantization), source)
		if !errors.Is(err, hub.ErrRejected) && !errors.Is(err, errNoQuantization) {
			return p, err
		}
		failure = errors.Join(failure, err)
	}
	return fetchPlan{}, failure
}

// buildReference names the source's repository and, if one is pinned in that
// quantization, its GGUF file, which then needs no listing.
func (s *Source) buildReference(quantization string) Reference {
	r := Reference{repository: hub.Repository{ID: s.Repository}, quantization: cmp.Or(quantization, s.Quantization)}
	r.subpath, _ = selectGGUF(s.listFiles(), r.quantization)
	return r
}

func (s *Source) listFiles() (files []hub.File) {
	for name, digest := range s.SHA256 {
		files = append(files, hub.File{Path: name, Digest: digest})
	}
	return files
}

// findPinnedSource returns the catalog's source if r names one of its GGUF files.
func findPinnedSource(r Reference) *Source {
	for _, entry := range Catalog {
		if s := entry.GGUF; s != nil && r.repository.Revision == "" && strings.EqualFold(s.Repository, r.repository.ID) &&
			slices.ContainsFunc(s.listFiles(), func(f hub.File) bool { return strings.EqualFold(f.Path, r.subpath) }) {
			return s
		}
	}
	return nil
}

// formatCacheID returns the directory of a repository under a directory of the cache.
func formatCacheID(r hub.Repository) string {
	return strings.TrimSuffix(r.ID+"@"+strings.ReplaceAll(r.Revision, "/", "--"), "@")
}

// resolveRepository plans r.repository. pinned may be nil.
func resolveRepository(ctx context.Context, client *hub.Client, r Reference, pinned *Source) (p fetchPlan, err error) {
	p = fetchPlan{repository: r.repository, cacheID: formatCacheID(r.repository)}
	var digests map[string]string
	if pinned != nil {
		p.repository, p.cacheID, digests = hub.Repository{ID: pinned.Repository, Revision: pinned.Revision}, pinned.Repository, pinned.SHA256
		for name := range digests {
			if strings.EqualFold(name, r.subpath) {
				r.subpath = name
			}
		}
	}
	if isGGUF(r.subpath) {
		for _, shard := range listShards(r.subpath) {
			file, err := client.StatFile(ctx, p.repository, shard)
			if errors.Is(err, hub.ErrRejected) && pinned == nil {
				if listing, _ := client.ListFiles(ctx, p.repository); slices.ContainsFunc(listing, isModelGGUF) {
					_, alternatives := selectGGUF(listing, parseQuantization(shard)+" with that name")
					err = fmt.Errorf("%w. The repository %w", err, alternatives)
				}
			}
			if err != nil {
				return p, err
			}
			p.files = append(p.files, file)
		}
	} else {
		listing, err := client.ListFiles(ctx, p.repository)
		if err != nil {
			if errors.Is(err, hub.ErrRejected) && pinned == nil {
				err = fmt.Errorf("%w. The nearest catalog names are %s", err, findNearestNames(path.Base(p.repository.ID)))
			}
			return p, err
		}
		if err := p.selectFiles(listing, r); err != nil {
			return p, fmt.Errorf("repository %s %w", path.Join(p.repository.ID, r.subpath), err)
		}
		// A gated repository lists the files that it does not serve.
		if _, err := client.StatFile(ctx, p.repository, p.files[len(p.files)-1].Path); err != nil {
			return p, err
		}
	}
	for i, file := range p.files {
		p.files[i].Digest = cmp.Or(digests[file.Path], file.Digest)
		if contradictsPin(p.cacheID, p.files[i]) { // the catalog's name would find it in that directory
			p.cacheID += "@main"
		}
	}
	return p, nil
}

// contradictsPin reports whether the catalog pins another digest for a repository's file.
func contradictsPin(repository string, file hub.File) bool {
	for _, entry := range Catalog {
		for _, s := range entry.Sources() {
			if digest := s.SHA256[file.Path]; digest != "" && digest != file.Digest && strings.EqualFold(s.Repository, repository) {
				return true
			}
		}
	}
	return false
}

// resolveDirectory plans a local directory.
func resolveDirectory(r Reference) (p fetchPlan, err error) {
	entries, err := os.ReadDir(r.localPath)
	if err != nil {
		return p, fmt.Errorf("model: %w", err)
	}
	var listing []hub.File
	for _, entry := range entries {
		// Stat follows links, of which the hub client's cache consists.
		if info, err := os.Stat(path.Join(r.localPath, entry.Name())); err == nil && info.Mode().IsRegular() {
			listing = append(listing, hub.File{Path: entry.Name(), Size: info.Size(), Digest: fmt.Sprint(info.ModTime().UnixNano())})
		}
	}
	if err := p.selectFiles(listing, r); err != nil {
		return p, fmt.Errorf("directory %s %w", r.localPath, err)
	}
	return p, nil
}

// selectFiles chooses a GGUF under r.subpath or, if none has the quantization, the safetensors.
func (p *fetchPlan) selectFiles(listing []hub.File, r Reference) error {
	listing = slices.DeleteFunc(listing, func(f hub.File) bool { return r.subpath != "" && !strings.HasPrefix(f.Path, r.subpath+"/") })
	first, ggufErr := selectGGUF(listing, r.quantization)
	if ggufErr == nil {
		for _, shard := range listShards(first) {
			index := slices.IndexFunc(listing, func(f hub.File) bool { return f.Path == shard })
			if index < 0 {
				return fmt.Errorf("lacks the shard %s", shard)
			}
			p.files = append(p.files, listing[index])
		}
		return nil
	}
	files, err := selectSafetensors(listing, r.subpath)
	if slices.ContainsFunc(listing, isModelGGUF) && (err != nil || !errors.Is(ggufErr, errNoQuantization)) {
		return ggufErr
	}
	if err != nil {
		return err
	}
	p.files, p.quantization = files, cmp.Or(r.quantization, defaultQuantizations[0])
	if supported := slices.Concat(quantizerTypes, converterTypes); !slices.Contains(supported, p.quantization) {
		return fmt.Errorf("has safetensors, which convert to %s, and not to %s", strings.Join(supported, ", "), p.quantization)
	}
	return nil
}

func (p *fetchPlan) sumSizes() (total int64) {
	for _, file := range p.files {
		total += file.Size
	}
	return total
}
