package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"hearth/internal/install"
	"hearth/internal/models"
)

type modelsCommand struct {
	cacheFlag
	List   listModelsCommand   `cmd:"" default:"1" aliases:"ls" help:"List the catalog and the cache, with sizes (the default)."`
	Remove removeModelsCommand `cmd:"" name:"rm" aliases:"remove" help:"Remove models from the cache."`
}

func (c *modelsCommand) openStore() models.Store {
	return models.Store{Installer: &install.Installer{CacheDir: c.CacheDir}}
}

type listModelsCommand struct{}

func (listModelsCommand) Run(parent *modelsCommand) error {
	store := parent.openStore()
	cached, err := store.List()
	if err != nil {
		return err
	}
	var table strings.Builder
	table.WriteString("CATALOG\tSIZE\tUSE\n")
	for i, entry := range models.Catalog {
		note := ""
		if i == 0 {
			note = " (default)"
		} else if !entry.Tested {
			note = " (not tested)"
		}
		var sizes []string
		for _, source := range entry.Sources() {
			sizes = append(sizes, source.Quantization+" "+source.Size)
		}
		fmt.Fprintf(&table, "%s\t%s\t%s%s\n", entry.Name, strings.Join(sizes, ", else "), entry.Description, note)
	}
	directory, _ := store.Installer.CachePath() // List has reported any error
	table.WriteString("\nCACHE\tSIZE\n")
	var totalBytes int64
	for _, model := range cached {
		note := ""
		if !model.Complete {
			note = " (incomplete)"
		} else if model.Names[0] == models.ConverterName {
			note = " (Python packages, needed only to convert safetensors)"
		}
		fmt.Fprintf(&table, "%s\t%s%s\n", strings.Join(model.Names, ", "), humanize.Bytes(uint64(model.Bytes)), note)
		totalBytes += model.Bytes
	}
	fmt.Fprintf(&table, "total\t%s in %s\n", humanize.Bytes(uint64(totalBytes)), directory)
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, err = fmt.Fprint(out, table.String())
	return errors.Join(err, out.Flush())
}

type removeModelsCommand struct {
	Names []string `arg:"" name:"name" env:"-" help:"A name that 'hearth models' lists under CACHE."`
}

func (c removeModelsCommand) Run(parent *modelsCommand) error {
	for _, name := range c.Names {
		model, err := parent.openStore().Remove(context.Background(), name)
		if err != nil {
			return err
		}
		fmt.Printf("Removed %s (%s).\n", strings.Join(model.Names, ", "), humanize.Bytes(uint64(model.Bytes)))
	}
	return nil
}
