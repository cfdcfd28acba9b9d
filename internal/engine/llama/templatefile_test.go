package llama

import (
	"os"
	"path/filepath"
	"testing"

	"hearth/test/testutil"
)

func TestTemplateFileLosesItsByteOrderMarkAndMustNotBeEmpty(t *testing.T) {
	path := filepath.Join(t.TempDir(), "template.jinja")
	testutil.RequireNoError(t, os.WriteFile(path, []byte("\uFEFF{{ messages }}\n"), 0o644))
	if source := testutil.Must(readTemplateFile(path))(t); source != "{{ messages }}\n" {
		t.Errorf("source = %q", source)
	}
	testutil.RequireNoError(t, os.WriteFile(path, nil, 0o644))
	_, err := readTemplateFile(path)
	testutil.AssertError(t, err, "is empty")
}
