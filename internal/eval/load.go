package eval

import (
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"hearth/internal/tools"
)

// Load reads and validates a case file. An error in it reads "FILE:LINE: FIELD: what to change".
func Load(path string) (*File, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the case file: %w", err)
	}
	return Parse(path, data)
}

func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxDocumentBytes) {
		return nil, fmt.Errorf("%s is not a regular file of at most %d bytes: %w", path, maxDocumentBytes, fs.ErrInvalid)
	}
	return os.ReadFile(path)
}

// loader resolves the tool sets of one file and those that it includes.
type loader struct {
	includedPaths map[string]bool
	definitions   map[string]toolSetDefinition
	declared      map[*toolEntry]*tools.Tool
	toolSets      map[string]*toolSet // by the addresses of their tools
}

type toolSetDefinition struct {
	document *document
	entries  []toolEntry
}

// Parse is Load for a file's content. Included files are relative to filePath.
func Parse(filePath string, data []byte) (*File, error) {
	l := loader{
		includedPaths: map[string]bool{filepath.Clean(filePath): true}, definitions: map[string]toolSetDefinition{},
		declared: map[*toolEntry]*tools.Tool{}, toolSets: map[string]*toolSet{},
	}
	d, spec, err := l.decodeFile(filePath, data)
	if err != nil {
		return nil, err
	}
	if len(spec.Cases) == 0 {
		return nil, d.newError("/cases", "the file has no cases")
	}
	for _, glob := range spec.RealTools {
		if _, err := path.Match(glob, ""); err != nil {
			return nil, d.newError("/realTools", "%q is not a valid glob", glob)
		}
	}
	if limit := spec.Options.MaxOutputTokens; limit != nil && *limit < 1 {
		return nil, d.newError("/options/maxOutputTokens", "must be at least 1")
	}
	file := &File{Path: filePath, instructions: spec.Instructions, options: spec.Options, realTools: spec.RealTools, document: d}
	file.agentMocks = map[string]jsontext.Pointer{}
	for name := range spec.Mocks {
		file.agentMocks[name] = jsontext.Pointer("/mocks").AppendToken(name)
	}
	names := map[string]bool{}
	for i := range spec.Cases {
		pointer := jsontext.Pointer(fmt.Sprintf("/cases/%d", i))
		c, err := l.buildCase(d, spec, &spec.Cases[i], pointer)
		if err != nil {
			return nil, err
		}
		if names[c.Name] {
			return nil, d.newError(pointer+"/name", "an earlier case is named %q; give each its own name", c.Name)
		}
		names[c.Name] = true
		file.Cases = append(file.Cases, c)
		for name := range spec.Cases[i].Mocks {
			file.agentMocks[name] = pointer.AppendToken("mocks").AppendToken(name)
		}
	}
	for _, tool := range l.declared {
		delete(file.agentMocks, tool.Name)
	}
	return file, nil
}

// decodeFile also registers the tool sets of the file and of those that it includes.
func (l *loader) decodeFile(path string, data []byte) (*document, *fileSpec, error) {
	spec := new(fileSpec)
	d, err := parseDocument(path, data)
	if err == nil {
		err = d.decode(spec)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, name := range spec.Include {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		if l.includedPaths[name] {
			continue
		}
		l.includedPaths[name] = true
		included, err := readFile(name)
		if err != nil {
			return nil, nil, d.newError("/include", "%v", err)
		}
		if _, _, err := l.decodeFile(name, included); err != nil {
			return nil, nil, err
		}
	}
	for name, entries := range spec.ToolSets {
		if other, isDefined := l.definitions[name]; isDefined {
			return nil, nil, d.newError(jsontext.Pointer("/toolSets").AppendToken(name), "%s also defines this tool set; rename one", other.document.path)
		}
		l.definitions[name] = toolSetDefinition{d, entries}
	}
	return d, spec, nil
}

func (l *loader) buildCase(d *document, file *fileSpec, spec *caseSpec, pointer jsontext.Pointer) (*Case, error) {
	c := &Case{Name: strings.TrimSpace(string(spec.Name)), mocks: map[string]list[mock]{}, history: spec.History, turns: spec.Turns}
	switch {
	case c.Name == "":
		return nil, d.newError(pointer, "a case needs a name")
	case len(spec.Turns) == 0:
		c.turns = []turn{spec.turn}
	case !reflect.ValueOf(spec.turn).IsZero():
		return nil, d.newError(pointer, "a case has either turns or the keys of one turn, not both")
	}
	for _, tag := range slices.Concat(file.Tags, spec.Tags) {
		c.Tags = append(c.Tags, string(tag))
	}
	for i, seeded := range c.history {
		isInvalidCall := func(call seededCall) bool { return call.Tool == "" || call.Args != nil && call.Args.Kind() != '{' }
		if seeded.User == "" || seeded.Answer == "" || slices.ContainsFunc(seeded.Calls, isInvalidCall) {
			return nil, d.newError(pointer+jsontext.Pointer(fmt.Sprintf("/history/%d", i)), "a turn of history needs user and answer, and each of its calls needs a tool and a mapping as args")
		}
	}
	for i, t := range c.turns {
		turnPointer := pointer
		if len(spec.Turns) > 0 {
			turnPointer += jsontext.Pointer(fmt.Sprintf("/turns/%d", i))
		}
		if strings.TrimSpace(string(t.User)) == "" {
			return nil, d.newError(turnPointer, "a turn needs user: and the message")
		}
		if err := validatePatterns(d, slices.Concat(t.Calls, t.Allow)); err != nil {
			return nil, err
		}
	}
	maps.Copy(c.mocks, file.Mocks)
	for name, mocks := range spec.Mocks {
		c.mocks[name] = slices.Concat(mocks, c.mocks[name])
	}
	entries := spec.Tools
	if entries == nil {
		entries = file.Tools
	}
	set := &toolSet{mocks: map[string]list[mock]{}}
	if err := l.appendTools(set, toolSetDefinition{d, entries}, map[string]bool{}); err != nil {
		return nil, err
	}
	key := fmt.Sprint(set.tools)
	c.toolSet = cmp.Or(l.toolSets[key], set)
	l.toolSets[key] = c.toolSet
	return c, nil
}

func validatePatterns(d *document, patterns []callPattern) error {
	for _, p := range patterns {
		hasOwnKeys := p.Tool != "" || p.Args != nil || p.isSet()
		switch {
		case p.Tool == "" && len(p.OneOf) == 0, hasOwnKeys && len(p.OneOf) > 0:
			return d.newError(p.pointer, "a call has either a tool, or oneOf and no other key")
		case p.Result != nil && p.Error != "":
			return d.newError(p.pointer, "a call has either a result or an error, not both")
		}
		if err := validatePatterns(d, p.OneOf); err != nil {
			return err
		}
	}
	return nil
}

// appendTools adds the tools of definition to set. A tool set that is listed again adds nothing.
func (l *loader) appendTools(set *toolSet, definition toolSetDefinition, visitedSets map[string]bool) error {
	d := definition.document
	for i := range definition.entries {
		entry := &definition.entries[i]
		if entry.setName != "" {
			nested, isDefined := l.definitions[entry.setName]
			if !isDefined {
				return d.newError(entry.pointer, "no tool set is named %q; the sets are %q", entry.setName, slices.Sorted(maps.Keys(l.definitions)))
			}
			if visitedSets[entry.setName] {
				continue
			}
			visitedSets[entry.setName] = true
			if err := l.appendTools(set, nested, visitedSets); err != nil {
				return err
			}
			continue
		}
		if l.declared[entry] == nil {
			declared, err := tools.Declare([]tools.Spec{{Name: entry.Name, Description: strings.TrimSpace(string(entry.Description)), Parameters: compactJSON(entry.Parameters)}})
			if err != nil {
				return d.newError(entry.pointer, "%v", err)
			}
			l.declared[entry] = declared[0]
		}
		if _, isDuplicate := set.mocks[entry.Name]; isDuplicate {
			return d.newError(entry.pointer, "the tool %q is declared twice; give each tool its own name", entry.Name)
		}
		set.tools, set.mocks[entry.Name] = append(set.tools, l.declared[entry]), entry.Mocks
	}
	return nil
}
