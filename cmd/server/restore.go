package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"hearth/internal/storage/datakey"
	"hearth/internal/storage/sqlite"
)

type restoreCommand struct {
	dataDirectoryFlag
	Force bool   `env:"-" help:"Replace a database that has sessions or cannot be read."`
	File  string `arg:"" type:"path" help:"A file that hearth backup wrote."`
}

func (c restoreCommand) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	key, err := findKey(datakey.NewSource(), c.File)
	if err != nil {
		return err
	}
	sessionCount, err := sqlite.Restore(ctx, c.DataDir, key.DeriveDatabaseKey(), c.File, c.Force)
	if errors.Is(err, sqlite.ErrNotEmpty) {
		return fmt.Errorf("%w; add --force to do so, or restore into another --data-dir", err)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Printf("Restored %s into %s.\n", formatSessionCount(sessionCount), c.DataDir)
	return err
}
