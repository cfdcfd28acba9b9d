package main

import (
	"os"
	"path/filepath"
	"testing"

	"hearth/test/testutil"
)

func TestCheckRejectsInvalidInput(t *testing.T) {
	directory := t.TempDir()
	file := filepath.Join(directory, "model.gguf")
	testutil.RequireNoError(t, os.WriteFile(file, []byte("<html>Sign in to download this file.</html>"), 0o644))
	for argument, expected := range map[string]string{file: "is not a GGUF file", "--runtime-only": "can't be used together"} {
		command, err := newParser(new(commands)).Parse([]string{"pull", "--check", argument, "--cache-dir", directory, "--llama-server", file})
		if err == nil {
			err = command.Run()
		}
		testutil.AssertError(t, err, expected)
	}
}
