package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"hearth/internal/tools"
	"hearth/internal/tools/schema"
)

// maxListedNames bounds the tool names in an error text.
const maxListedNames = 128

// toolSet is what the servers' catalogs offer to the model under the configs. It is immutable.
type toolSet struct {
	tools        []*tools.Tool
	offers       []offer // by server
	declarations map[toolID]declaration
}

// offer is one server's part of a toolSet.
type offer struct {
	catalog   *catalog // nil until the server has connected
	names     []string
	errorText string // about allowed tools that are missing or unusable
}

// declaration is a tool and the entry of the catalog that it was built from.
type declaration struct {
	listed listedTool
	tool   *tools.Tool
}

// buildToolSet reuses each tool of previous, which may be nil, that has not changed.
func (s *Servers) buildToolSet(previous *toolSet) *toolSet {
	set := &toolSet{offers: make([]offer, len(s.servers)), declarations: map[toolID]declaration{}}
	previous = cmp.Or(previous, &toolSet{offers: make([]offer, len(s.servers))})
	allowed, errorTexts := make([][]listedTool, len(s.servers)), make([][]string, len(s.servers))
	var ids []toolID
	for i, srv := range s.servers {
		set.offers[i].catalog = srv.snapshot.Load().catalog
		allowed[i], errorTexts[i] = selectAllowedTools(s.configs[i], set.offers[i].catalog, tools.MaxTools-len(s.reservedNames)-len(ids))
		for _, listed := range allowed[i] {
			ids = append(ids, toolID{s.configs[i].Name, listed.Name})
		}
	}
	names := assignNames(ids, s.reservedNames)
	for i := range s.servers {
		current := &set.offers[i]
		for _, listed := range allowed[i] {
			id := toolID{s.configs[i].Name, listed.Name}
			origin := &tools.Server{Name: id.server, Instructions: current.catalog.instructions, HasChangedAfterCall: current.catalog.hasChangedAfterCall}
			declared := previous.declarations[id]
			if declared.tool == nil || declared.tool.Name != names[id] || *declared.tool.Server != *origin || !reflect.DeepEqual(declared.listed, listed) {
				tool, err := s.declareTool(i, listed, names[id], origin)
				if err != nil {
					errorTexts[i] = append(errorTexts[i], err.Error())
					continue
				}
				declared = declaration{listed, tool}
			}
			set.declarations[id] = declared
			set.tools = append(set.tools, declared.tool)
			current.names = append(current.names, declared.tool.Name)
		}
		current.errorText = strings.Join(errorTexts[i], "; ")
		// A changed list can derive from a conversation, so only the first is logged.
		if current.errorText != "" && previous.offers[i].catalog == nil {
			s.servers[i].log.Warn().Str("error", current.errorText).Msg("MCP server lacks an allowed tool")
		}
	}
	set.tools = slices.Clip(set.tools)
	return set
}

// declareTool returns the tool that the model calls as name, and the server at index as listed.Name.
func (s *Servers) declareTool(index int, listed listedTool, name string, origin *tools.Server) (*tools.Tool, error) {
	config, srv := s.configs[index], s.servers[index]
	declared, err := tools.Declare([]tools.Spec{{
		Name: name, Description: schema.CompactText(cmp.Or(listed.Description, listed.Title)), Parameters: listed.InputSchema,
		NeedsApproval: !MatchesAny(config.Trusted, listed.Name),
		ReadOnly:      listed.Annotations.ReadOnly, Destructive: listed.isDestructive(),
	}})
	if err != nil {
		return nil, err
	}
	tool, timeout := declared[0], cmp.Or(config.Timeout, defaultCallTimeout)
	tool.Server = origin
	tool.Run = func(ctx context.Context, args json.RawMessage) tools.Result {
		return srv.callTool(ctx, listed.Name, args, timeout)
	}
	return tool, nil
}

// selectAllowedTools returns at most maxCount tools of c that config allows, each name once, and an error text for each defect.
func selectAllowedTools(config Config, c *catalog, maxCount int) (allowed []listedTool, errorTexts []string) {
	if c == nil {
		return nil, nil
	}
	patterns := config.Tools
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	var missing []string
	isSelected := map[string]bool{}
	for i, pattern := range patterns {
		hasMatch := false
		for _, listed := range c.tools {
			if !MatchesAny(patterns[i:i+1], listed.Name) {
				continue
			}
			hasMatch = true
			if !isSelected[listed.Name] && !MatchesAny(config.ExcludedTools, listed.Name) {
				isSelected[listed.Name] = true
				allowed = append(allowed, listed)
			}
		}
		if !hasMatch && pattern != "*" {
			missing = append(missing, pattern)
		}
	}
	if len(missing) > 0 {
		var names []string
		for _, tool := range c.tools[:min(len(c.tools), maxListedNames)] {
			names = append(names, tool.Name)
		}
		errorTexts = append(errorTexts, fmt.Sprintf("the server has no tool named %s; it has: %s",
			strings.Join(missing, " or "), cmp.Or(strings.Join(names, ", "), "none")))
	}
	if len(allowed) > maxCount {
		errorTexts = append(errorTexts, fmt.Sprintf("its last %d tools exceed the agent's limit of %d; list fewer in tools", len(allowed)-maxCount, tools.MaxTools))
		allowed = allowed[:maxCount]
	}
	return allowed, errorTexts
}
