package endtoend

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"hearth/test/testutil"
)

// listDependencies returns the packages that pattern matches and all that they import.
func listDependencies(t *testing.T, pattern string) []string {
	t.Helper()
	output := testutil.Must(exec.Command("go", "list", "-deps", "hearth/"+pattern).Output())(t)
	return strings.Fields(string(output))
}

func TestLayersImportOnlyLowerLayers(t *testing.T) {
	// From the top down. Of these, only handlers may import api.
	upperLayers := []string{"api", "internal/handlers", "internal/sessions", "internal/agent"}
	for layer, forbidden := range map[string][]string{
		"internal/sessions":   upperLayers[:2],
		"internal/agent":      upperLayers[:3],
		"internal/engine/...": upperLayers,
		"internal/tools/...":  upperLayers,
	} {
		dependencies := listDependencies(t, layer)
		for _, upperLayer := range forbidden {
			if slices.Contains(dependencies, "hearth/"+upperLayer) {
				t.Errorf("%s imports %s", layer, upperLayer)
			}
		}
	}
}

func TestConversationImportsNoProjectPackage(t *testing.T) {
	for _, pkg := range listDependencies(t, "internal/conversation") {
		if strings.HasPrefix(pkg, "hearth/") && pkg != "hearth/internal/conversation" {
			t.Errorf("internal/conversation imports %s", pkg)
		}
	}
}

// Test files may import app: go list omits their imports.
func TestOnlyCommandsTestsAndBenchmarksImportApp(t *testing.T) {
	const format = `{{range .Imports}}{{if eq . "hearth/internal/app"}}{{$.ImportPath}}{{end}}{{end}}`
	importers := strings.Fields(string(testutil.Must(exec.Command("go", "list", "-f", format, "hearth/...").Output())(t)))
	if !slices.Contains(importers, "hearth/cmd/server") {
		t.Errorf("importers of internal/app = %v, expected cmd/server among them", importers)
	}
	for _, pkg := range importers {
		if topDirectory := strings.Split(pkg, "/")[1]; pkg != "hearth/internal/eval" && !slices.Contains([]string{"cmd", "test", "bench"}, topDirectory) {
			t.Errorf("%s imports internal/app", pkg)
		}
	}
}

func TestServerImportsNoTestPackage(t *testing.T) {
	for _, pkg := range listDependencies(t, "cmd/server") {
		if pkg == "hearth/internal/engine/enginetest" || strings.HasPrefix(pkg, "hearth/test/") {
			t.Errorf("cmd/server imports %s", pkg)
		}
	}
}
