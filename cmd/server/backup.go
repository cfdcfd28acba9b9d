package main

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"hearth/internal/storage/datakey"
	"hearth/internal/storage/sqlite"
)

type backupCommand struct {
	dataDirectoryFlag
	File string `arg:"" type:"path" help:"The file to write. An earlier backup there is replaced."`
}

func (c backupCommand) Run() error {
	key, err := findKey(datakey.NewSource(), sqlite.DatabasePath(c.DataDir))
	if err != nil {
		return err
	}
	sessionCount, err := sqlite.Backup(c.DataDir, key.DeriveDatabaseKey(), c.File)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("Wrote %s to %s. Restoring it needs the key from %s, which `hearth key` prints.\n", formatSessionCount(sessionCount), c.File, key.Origin)
	return err
}

func formatSessionCount(count int) string { return english.Plural(count, "session", "") }
