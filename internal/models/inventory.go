package models

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hearth/internal/install/download"
)

// ConverterName is the name under which the converter's Python environment is listed and removed.
const ConverterName = "converter"

// Cached is one model in the cache.
type Cached struct {
	// Names are those that it was fetched by, or else one derived from its path.
	Names    []string
	Bytes    int64
	Complete bool

	path string // absolute: the file, or its first shard
}

// readNames returns the paths by name. The index is only a cache: without it, names resolve on the hub again.
func (s Store) readNames() map[string]string {
	names := map[string]string{}
	index, _ := s.Installer.CachePath("models", "names.json")
	if data, err := os.ReadFile(index); err == nil {
		_ = json.Unmarshal(data, &names)
	}
	return names
}

func (s Store) updateNames(ctx context.Context, update func(names map[string]string)) error {
	index, err := s.Installer.CachePath("models", "names.json")
	if err != nil {
		return err
	}
	unlock, err := download.Lock(ctx, index, func() {})
	if err != nil {
		return err
	}
	defer unlock()
	names := map[string]string{}
	maps.Copy(names, s.readNames())
	update(names)
	data, err := json.Marshal(names, json.Deterministic(true))
	if err == nil {
		err = os.WriteFile(index+download.PartSuffix, data, 0o644)
	}
	if err != nil {
		return download.WrapDiskError(err)
	}
	return os.Rename(index+download.PartSuffix, index)
}

// List returns the cached models, incomplete ones included, and then the converter.
func (s Store) List() ([]Cached, error) {
	root, err := s.Installer.CachePath("models")
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for relative, size := range listFileSizes(root) {
		model, _, _ := strings.Cut(relative, stagingSuffix+"/")
		if model = strings.TrimSuffix(model, download.PartSuffix); isGGUF(model) {
			sizes[listShards(model)[0]] += size
		}
	}
	namesByPath := map[string][]string{}
	names := s.readNames()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		namesByPath[names[name]] = append(namesByPath[names[name]], name)
	}
	var list []Cached
	for _, relative := range slices.Sorted(maps.Keys(sizes)) {
		model := Cached{Names: namesByPath[relative], Bytes: sizes[relative], path: filepath.Join(root, relative)}
		model.Complete = isComplete(model.path)
		if rest, downloaded := strings.CutPrefix(relative, "hf/"); model.Names == nil && downloaded {
			model.Names = []string{"hf:" + rest}
		} else if model.Names == nil {
			model.Names = []string{path.Base(relative)}
		}
		list = append(list, model)
	}
	environment := Cached{Names: []string{ConverterName}, Complete: true, path: filepath.Join(filepath.Dir(root), "tools", environmentDirectory)}
	for _, size := range listFileSizes(environment.path) {
		environment.Bytes += size
	}
	if environment.Bytes > 0 {
		list = append(list, environment)
	}
	return list, nil
}

// listFileSizes maps the slash-separated path of each readable file under root to its size.
func listFileSizes(root string) map[string]int64 {
	sizes := map[string]int64{}
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			sizes[name] = download.FileSize(filepath.Join(root, name))
		}
		return nil
	})
	return sizes
}

// Remove deletes the cached model that name selects: a name from List, or any
// that ParseReference takes. It deletes nothing outside the cache.
func (s Store) Remove(ctx context.Context, name string) (Cached, error) {
	list, err := s.List()
	if err != nil {
		return Cached{}, err
	}
	name = strings.TrimSpace(name)
	index := slices.IndexFunc(list, func(c Cached) bool { return slices.Contains(c.Names, name) })
	if r, err := ParseReference(name); index < 0 && err == nil && name != "" {
		file := s.FindCached(r)
		index = slices.IndexFunc(list, func(c Cached) bool { return c.path == file || slices.Contains(c.Names, r.String()) })
	}
	if index < 0 {
		return Cached{}, fmt.Errorf("model %q is not in the cache; `hearth models` lists those that are", name)
	}
	model := list[index]
	lockContext, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	unlock, err := download.Lock(lockContext, model.path, func() {})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("model %q is being fetched by another process; stop that first", name)
	}
	if err != nil {
		return model, err
	}
	defer unlock()
	for _, shard := range listShards(model.path) {
		err = errors.Join(err, os.RemoveAll(shard), os.RemoveAll(shard+download.PartSuffix), os.RemoveAll(shard+stagingSuffix))
	}
	if err != nil {
		return model, err
	}
	return model, s.updateNames(ctx, func(names map[string]string) {
		for _, name := range model.Names {
			delete(names, name)
		}
	})
}
