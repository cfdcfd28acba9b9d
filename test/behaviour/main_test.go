package behaviour

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"hearth/internal/storage"
	"hearth/internal/storage/sqlite"
	"hearth/internal/storage/storagetest"
)

// The settings of the current pass.
var usesDataDirectory, usesRealModel bool

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(passRunner{m})
}

// passRunner runs the suite once for each pass in HEARTH_TEST_PASSES:
//
//	memory    without a data directory
//	scripted  the same, without the real model
//	disk      with a data directory, without the real model
type passRunner struct{ m *testing.M }

func (p passRunner) Run() (exitCode int) {
	flag.Parse()
	skipFlag := flag.Lookup("test.skip").Value
	givenPattern := skipFlag.String()
	for pass := range strings.SplitSeq(cmp.Or(os.Getenv("HEARTH_TEST_PASSES"), "memory,disk"), ",") {
		if !slices.Contains([]string{"memory", "scripted", "disk"}, pass) {
			fmt.Printf("HEARTH_TEST_PASSES has the unknown pass %q\n", pass)
			return 2
		}
		usesDataDirectory, usesRealModel = pass == "disk", pass == "memory"
		pattern := givenPattern
		if !usesRealModel {
			pattern = strings.TrimSuffix("^TestRealModel|"+givenPattern, "|")
		}
		_ = skipFlag.Set(pattern) // a string flag accepts any value
		fmt.Println("pass:", pass)
		exitCode = max(exitCode, p.m.Run())
	}
	return exitCode
}

// openRepository returns the repository of a new data directory.
func openRepository(t testingT) storage.Repository {
	directory, err := os.MkdirTemp("", "hearth-data")
	assertTrue(t, err == nil, "%v", err)
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	repository, err := sqlite.Open(directory, storagetest.Key, zerolog.Nop())
	assertTrue(t, err == nil, "%v", err)
	t.Cleanup(func() { assertEqual(t, "the error of Close", repository.Close(), nil) })
	return repository
}
