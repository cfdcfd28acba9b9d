package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/storage"
	"hearth/internal/storage/datakey"
	"hearth/internal/storage/sqlite"
)

type storageFlags struct {
	DataDir   string          `type:"path" placeholder:"DIR" help:"Keep sessions and tokens in an encrypted database there. Its key is read from HEARTH_DATA_KEY, or else made once and kept outside DIR. Default: nothing is written to disk."`
	Retention retentionPeriod `placeholder:"DURATION" help:"Delete sessions that have been unused for this long, such as 30d or 12h. Default: keep them."`
}

// retentionPeriod is a duration that may start with a number of days, or 0 for no limit.
type retentionPeriod time.Duration

func (p *retentionPeriod) UnmarshalText(text []byte) error {
	const day = 24 * time.Hour
	value := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	days, rest, hasDays := strings.Cut(strings.NewReplacer("days", "d", "day", "d").Replace(value), "d")
	if !hasDays {
		days, rest = "0", value
	} else if rest == "" {
		rest = "0"
	}
	dayCount, dayErr := strconv.ParseFloat(days, 64)
	duration, err := time.ParseDuration(rest)
	total := dayCount*float64(day) + float64(duration)
	isInRange := dayCount >= 0 && duration >= 0 && total < math.MaxInt64/2
	if dayErr != nil || err != nil || !isInRange {
		return fmt.Errorf("%q is not a duration such as 30d, 12h or 90m, of at most 50000d", text)
	}
	*p = retentionPeriod(total)
	return nil
}

// dataDirectory is an open --data-dir. Its zero value stands for none.
type dataDirectory struct {
	repository *sqlite.Repository
	snapshots  snapshotLocation
	log        zerolog.Logger
}

// snapshotLocation is where the engine stores KV snapshots. Its zero value stands for nowhere.
type snapshotLocation struct {
	directory string
	key       []byte
}

// getRepository returns nil without a data directory.
func (d dataDirectory) getRepository() storage.Repository {
	if d.repository == nil {
		return nil
	}
	return d.repository
}

// serveRestoreRequests lets `hearth restore` replace the database, until ctx ends or stop is called.
func (d dataDirectory) serveRestoreRequests(ctx context.Context, replaceStorage func(install func() error) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	if d.repository != nil {
		worker.Go(func() { d.repository.ServeRestoreRequests(ctx, replaceStorage) })
	}
	return func() {
		cancel()
		worker.Wait()
	}
}

func (d dataDirectory) close() {
	if d.repository == nil {
		return
	}
	if err := d.repository.Close(); err != nil {
		d.log.Error().Err(err).Msg("cannot close the database")
	}
}

// openDataDirectory opens --data-dir, if it is given.
func (f storageFlags) openDataDirectory(keys datakey.Source, log zerolog.Logger) (dataDirectory, error) {
	if f.DataDir == "" {
		return dataDirectory{}, nil
	}
	var key datakey.Key
	path := sqlite.DatabasePath(f.DataDir)
	_, err := os.Stat(path)
	if err == nil {
		key, err = findKey(keys, path)
	} else if errors.Is(err, fs.ErrNotExist) {
		key, err = keys.FindOrGenerateKey(f.DataDir)
	}
	var repository *sqlite.Repository
	if err == nil {
		repository, err = sqlite.Open(f.DataDir, key.DeriveDatabaseKey(), log)
	}
	if errors.Is(err, sqlite.ErrCorrupt) {
		err = fmt.Errorf("%w; restore a backup with `hearth restore`", err)
	}
	if err != nil {
		return dataDirectory{}, fmt.Errorf("cannot open --data-dir: %w", err)
	}
	log.Info().Str("directory", f.DataDir).Str("keySource", key.Origin).Msg("sessions are stored on disk")
	return dataDirectory{repository, snapshotLocation{sqlite.SnapshotPath(f.DataDir), key.DeriveSnapshotKey()}, log}, nil
}

// findKey returns the key that decrypts the database or backup at path.
func findKey(keys datakey.Source, path string) (datakey.Key, error) {
	if _, err := os.Stat(path); err != nil {
		return datakey.Key{}, err
	}
	key, err := keys.FindKey(func(key datakey.Key) error { return sqlite.CheckKey(path, key.DeriveDatabaseKey()) })
	switch {
	case errors.Is(err, sqlite.ErrCorrupt):
		return key, fmt.Errorf("%s: %w", path, sqlite.ErrCorrupt)
	case err != nil:
		return key, fmt.Errorf("%s: %w; set %s to the key that it was written with", path, err, datakey.Variable)
	}
	return key, nil
}

type keyCommand struct{ dataDirectoryFlag }

// dataDirectoryFlag is --data-dir for the commands that require it.
type dataDirectoryFlag struct {
	DataDir string `required:"" type:"path" placeholder:"DIR" help:"The server's data directory."`
}

func (c keyCommand) Run() error {
	key, err := findKey(datakey.NewSource(), sqlite.DatabasePath(c.DataDir))
	if err == nil {
		_, err = fmt.Println(key.Export())
	}
	return err
}
