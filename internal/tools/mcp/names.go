package mcp

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"hearth/internal/tools"
)

// toolID identifies a tool by the names that its server and the agent file use.
type toolID struct{ server, name string }

var invalidNameCharacters = regexp.MustCompile(`[^a-zA-Z0-9_.-]+`)

func sanitizeName(name string) string {
	if tools.IsValidName(name) {
		return name
	}
	return strings.Trim(invalidNameCharacters.ReplaceAllString(name, "_"), "_")
}

// assignNames returns a distinct valid name, not in reservedNames, for each of ids, which must be distinct. A tool
// gets the first form that no other tool asks for: its own name, that name with each invalid character
// replaced, SERVER_NAME, or SERVER_NAME_CHECKSUM. So neither of two tools named search keeps that name.
func assignNames(ids []toolID, reservedNames []string) map[toolID]string {
	names, isTaken := map[toolID]string{}, map[string]bool{}
	for _, name := range reservedNames {
		isTaken[name] = true
	}
	assignForm := func(formatName func(toolID) string) {
		requesters := map[string][]toolID{}
		for _, id := range ids {
			if name := formatName(id); names[id] == "" && tools.IsValidName(name) && !isTaken[name] {
				requesters[name] = append(requesters[name], id)
			}
		}
		for name, requesting := range requesters {
			isTaken[name] = true
			if len(requesting) == 1 {
				names[requesting[0]] = name
			}
		}
	}
	qualifyName := func(id toolID) string { return sanitizeName(id.server + "_" + id.name) }
	assignForm(func(id toolID) string { return id.name })
	assignForm(func(id toolID) string { return sanitizeName(id.name) })
	assignForm(qualifyName)
	for attempt := 0; len(names) < len(ids); attempt++ { // more than once only if checksums collide
		assignForm(func(id toolID) string {
			suffix := fmt.Sprintf("_%08x", crc32.ChecksumIEEE(fmt.Appendf(nil, "%q%q", id.server, id.name)))
			if attempt > 0 {
				suffix = fmt.Sprintf("_%d_%d", attempt, slices.Index(ids, id))
			}
			name := qualifyName(id)
			return name[:min(len(name), tools.MaxNameLength-len(suffix))] + suffix
		})
	}
	return names
}

// ListKnownNames returns the names that the allow-lists give tools before any server has connected.
func (s *Servers) ListKnownNames() []string {
	var ids []toolID
	for _, config := range s.configs {
		for _, name := range config.Tools {
			if id := (toolID{config.Name, name}); !IsGlob(name) && !MatchesAny(config.ExcludedTools, name) && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	assigned := assignNames(ids, s.reservedNames)
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = assigned[id]
	}
	return names
}
