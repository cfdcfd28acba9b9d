package agentfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hearth/test/testutil"
)

// agentDirectory is a temporary directory of agent files.
type agentDirectory struct {
	*testing.T
	path string
}

// writeFiles takes pairs of a name and a text.
func (d agentDirectory) writeFiles(pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		testutil.RequireNoError(d, os.WriteFile(filepath.Join(d.path, pairs[i]), []byte(pairs[i+1]), 0o600))
	}
}

func (d agentDirectory) renameFile(oldName, newName string) {
	testutil.RequireNoError(d, os.Rename(filepath.Join(d.path, oldName), filepath.Join(d.path, newName)))
}

// assertSources polls pollCount times, and expects NAME=INSTRUCTIONS for each source, with a ! if it has an error.
func (d agentDirectory) assertSources(s *Set, pollCount int, expected string) {
	d.Helper()
	for range pollCount {
		s.Poll()
	}
	var parts []string
	for _, source := range s.Sources() {
		part := source.Name + "="
		if source.File != nil {
			part += source.File.Instructions
		}
		if source.Err != nil {
			part += "!"
		}
		parts = append(parts, part)
	}
	if actual := strings.Join(parts, " "); actual != expected {
		d.Errorf("sources = %q, expected %q", actual, expected)
	}
}

func TestLoadSet(t *testing.T) {
	d, other := agentDirectory{t, t.TempDir()}, agentDirectory{t, t.TempDir()}
	_, err := LoadSet([]string{d.path})
	testutil.AssertError(t, err, "has no .yaml")
	d.writeFiles("b.YML", "instructions: B", "a.json", `{"instructions":"A","name":"z"}`, ".#a.yaml", "", "b.yml~", "", "notes.md", "")
	other.writeFiles("first.txt", "instructions: F", "z.yaml", "instructions: Z")
	d.assertSources(testutil.Must(LoadSet([]string{filepath.Join(other.path, "first.txt"), d.path}))(t), 3, "first=F z=A b=B")
	_, err = LoadSet([]string{d.path, other.path})
	testutil.AssertError(t, err, `z.yaml: the agent "z" is already defined by `+filepath.Join(d.path, "a.json"))
	_, err = LoadSet([]string{filepath.Join(d.path, "absent.yaml")})
	testutil.AssertError(t, err, "cannot read the agent file")
}

func TestPollFollowsAFile(t *testing.T) {
	d := agentDirectory{t, t.TempDir()}
	d.writeFiles("a.yaml", "instructions: one")
	s := testutil.Must(LoadSet([]string{filepath.Join(d.path, "a.yaml")}))(t)
	d.writeFiles("a.yaml", "instructions: ha") // half written
	d.assertSources(s, 1, "a=one")
	d.writeFiles("a.yaml", "instructions: half and half")
	d.assertSources(s, 1, "a=one")
	d.assertSources(s, 1, "a=half and half")

	d.renameFile("a.yaml", "a.yaml~") // as Vim saves
	d.assertSources(s, 1, "a=half and half")
	d.writeFiles("a.tmp", "instructions: two")
	d.renameFile("a.tmp", "a.yaml")
	d.assertSources(s, 2, "a=two")

	d.writeFiles("a.yaml", "instructions: [")
	d.assertSources(s, 2, "a=two!")
	if s.Poll() {
		t.Error("an unchanged invalid file was read again")
	}
	d.renameFile("a.yaml", "a.yaml~")
	d.assertSources(s, 2, "a=two!")
	d.writeFiles("a.yaml", "instructions: three")
	d.assertSources(s, 2, "a=three")
}

func TestPollFollowsADirectory(t *testing.T) {
	d := agentDirectory{t, t.TempDir()}
	d.writeFiles("m.yaml", "instructions: M")
	s := testutil.Must(LoadSet([]string{d.path}))(t)
	unchanged := s.Sources()[0].File
	d.writeFiles("n.yaml", "instructions: N", "bad.yaml", "maxTurns: 0", "a.yaml", "{name: m, instructions: copy}")
	d.assertSources(s, 1, "m=M")
	d.assertSources(s, 1, "a=! bad=! m=M n=N")
	if s.Sources()[2].File != unchanged {
		t.Error("an unchanged file was read again")
	}
	d.renameFile("m.yaml", "m.old")
	d.renameFile("bad.yaml", "bad.old")
	d.assertSources(s, 2, "m=copy n=N")
	d.writeFiles("a.yaml", "{name: n, instructions: A}", "n.yaml", "{name: m, instructions: N}")
	d.assertSources(s, 2, "n=A m=N")
	d.renameFile("a.yaml", "a.old")
	d.renameFile("n.yaml", "n.old")
	d.assertSources(s, 2, "n=A! m=N!")
	d.writeFiles("z.yaml", "instructions: Z")
	d.assertSources(s, 2, "z=Z")
}
