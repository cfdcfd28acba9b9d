//go:build schemasuite

package schema

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"hearth/test/testutil"
)

// suiteCase is a schema of JSON-Schema-Test-Suite and the values to validate against it.
type suiteCase struct {
	Description, Compatibility string
	Tags                       []string
	Schema                     json.RawMessage
	ExternalSchemas            map[string]json.RawMessage
	Tests                      []struct {
		Description string
		Data        json.RawMessage
		Valid       bool
	}
}

// appliesTo evaluates the case's compatibility, a list such as "=3,7,<=2020", for a release.
func (c suiteCase) appliesTo(release int) bool {
	applies := c.Compatibility == "" || strings.HasPrefix(c.Compatibility, "<=")
	for constraint := range strings.SplitSeq(c.Compatibility, ",") {
		bound, err := strconv.Atoi(strings.TrimLeft(constraint, "<= "))
		switch {
		case err != nil || release < bound:
			return applies
		case release == bound:
			return true
		}
		applies = !strings.Contains(constraint, "=")
	}
	return applies
}

// declareDraft returns the case's schema with $schema set to uri, unless it has one.
func (c suiteCase) declareDraft(t *testing.T, uri string) []byte {
	root := testutil.Must(parseJSON(c.Schema))(t)
	if root.kind == '{' && root.getMember("$schema") == nil {
		root.setMember("$schema", newString(uri))
	}
	return root.appendJSON(nil)
}

// TestSchemaSuite runs the checkout of JSON-Schema-Test-Suite at $HEARTH_SCHEMA_SUITE. Hearth asserts formats, so the
// cases in which they are annotations do not apply. It fails if a schema without remote references is rejected, or a
// required case disagrees; it logs the disagreements about formats and optional behaviour.
func TestSchemaSuite(t *testing.T) {
	directory := filepath.Join(os.Getenv("HEARTH_SCHEMA_SUITE"), "validation", "tests")
	requiredPaths := testutil.Must(filepath.Glob(filepath.Join(directory, "*.json")))(t)
	optionalPaths := testutil.Must(filepath.Glob(filepath.Join(directory, "optional", "*.json")))(t)
	if len(requiredPaths) == 0 {
		t.Fatal("set HEARTH_SCHEMA_SUITE to a checkout of github.com/json-schema-org/JSON-Schema-Test-Suite")
	}
	for release, uri := range map[int]string{
		2020: "https://json-schema.org/draft/2020-12/schema", 2019: "https://json-schema.org/draft/2019-09/schema",
		7: "http://json-schema.org/draft-07/schema#", 6: "http://json-schema.org/draft-06/schema#", 4: "http://json-schema.org/draft-04/schema#",
	} {
		t.Run(strconv.Itoa(release), func(t *testing.T) {
			counts := map[string]int{}
			for _, path := range slices.Concat(requiredPaths, optionalPaths) {
				var file struct{ Tests []suiteCase }
				testutil.RequireNoError(t, json.Unmarshal(testutil.Must(os.ReadFile(path))(t), &file))
				for _, c := range file.Tests {
					group := "required"
					if slices.Contains(optionalPaths, path) {
						group = "optional"
					} else if slices.Contains(c.Tags, "format-assertion") {
						group = "format"
					}
					if c.appliesTo(release) && !slices.Contains(c.Tags, "format-annotation") {
						c.Description = filepath.Base(path) + ": " + c.Description
						runSuiteCase(t, c, c.declareDraft(t, uri), group, counts)
					}
				}
			}
			t.Log(counts)
		})
	}
}

func runSuiteCase(t *testing.T, c suiteCase, raw []byte, group string, counts map[string]int) {
	s, err := Compile(raw)
	if err != nil {
		counts[group+" rejected"] += len(c.Tests)
		if len(c.ExternalSchemas) == 0 {
			t.Errorf("%s: rejected: %v", c.Description, err)
		}
		return
	}
	for _, test := range c.Tests {
		err := s.Validate(test.Data)
		if (err == nil) == test.Valid {
			counts[group+" agree"]++
			continue
		}
		counts[group+" disagree"]++
		message := fmt.Sprintf("%s: %s: %s gives %v", c.Description, test.Description, truncateText(string(test.Data)), err)
		if group == "required" {
			t.Error(message)
		} else {
			t.Log(message)
		}
	}
}
