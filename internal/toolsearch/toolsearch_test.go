package toolsearch

import (
	"strings"
	"testing"

	"hearth/internal/tools"
)

func TestSearch(t *testing.T) {
	declared, err := tools.Declare([]tools.Spec{
		{Name: "read_file"},
		{Name: "deleteContact"},
		{Name: "list_repositories"},
		{Name: "paint", Parameters: []byte(`{"type":"object","properties":{"finish":{"enum":["matte"]}}}`)},
		{Name: "post", Description: "Publishes the weekly status report of a team."},
		{Name: "preview", Description: "Renders the weekly status report of a team."},
	})
	if err != nil {
		t.Fatal(err)
	}
	declared[4].Server = &tools.Server{Name: "slack"}
	index := New(declared)
	for text, expected := range map[string]string{
		"Hello, how are you?": "",
		"Remove Ada":          "deleteContact",
		"my repos":            "list_repositories",
		"What is in a.txt?":   "read_file",
		"matte please":        "paint",
		"on Slack":            "post",
		"Publish the weekly team status report, then paint it":                        "post paint",
		strings.Repeat(" x", 400) + " contact" + strings.Repeat(" x", 400) + " paint": "paint",
	} {
		var names []string
		for _, tool := range index.Search(text, 2) {
			names = append(names, tool.Name)
		}
		if actual := strings.Join(names, " "); actual != expected {
			t.Errorf("Search(%.60q) = %q, expected %q", text, actual, expected)
		}
	}
}
