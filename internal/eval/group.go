package eval

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"hearth/internal/agentfile"
	"hearth/internal/tools"
)

// group is the cases of one file that have the same tools, and so the same prompt prefix.
type group struct {
	file        *File
	cases       []*Case
	agent       agentfile.File // as a LoopFactory takes it
	toolsByName map[string]*tools.Tool
}

// groupCases orders the groups by tool count, so that a set that extends another finds it in the KV cache.
func groupCases(file *File, base agentfile.File, agentTools []*tools.Tool) (groups []*group, err error) {
	for _, name := range slices.Sorted(maps.Keys(file.agentMocks)) {
		if !slices.ContainsFunc(agentTools, func(tool *tools.Tool) bool { return tool.Name == name }) {
			return nil, file.document.newError(file.agentMocks[name], "neither the case file nor the agent file has a tool %q", name)
		}
	}
	groupsBySet := map[*toolSet]*group{}
	for _, c := range file.Cases {
		if groupsBySet[c.toolSet] == nil {
			groupsBySet[c.toolSet] = newGroup(file, c.toolSet, base, agentTools)
			groups = append(groups, groupsBySet[c.toolSet])
		}
		g := groupsBySet[c.toolSet]
		g.cases = append(g.cases, c)
		if err := g.validateCase(c); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return len(a.toolsByName) - len(b.toolsByName) })
	return groups, nil
}

// newGroup offers the agent's tools and then the set's, which replace those of the same name.
func newGroup(file *File, set *toolSet, base agentfile.File, agentTools []*tools.Tool) *group {
	g := &group{file: file, agent: base, toolsByName: map[string]*tools.Tool{}}
	g.agent.Tools, g.agent.MCPServers = nil, nil
	g.agent.Instructions = strings.TrimSpace(*cmp.Or(file.instructions, &base.Instructions))
	g.agent.Options.Sampling = file.options.WithDefaults(base.Options.Sampling)
	g.agent.Options.Thinking = cmp.Or(file.options.Thinking, base.Options.Thinking)
	g.agent.Options.ToolChoice = file.options.ToolChoice
	agentTools = slices.DeleteFunc(slices.Clone(agentTools), func(tool *tools.Tool) bool {
		_, isReplaced := set.mocks[tool.Name]
		return isReplaced
	})
	for _, tool := range slices.Concat(agentTools, set.tools) {
		g.toolsByName[tool.Name] = tool
		clientTool := *tool // the loop never has the means to run a real tool
		clientTool.Run, clientTool.NeedsApproval = nil, false
		g.agent.Tools = append(g.agent.Tools, &clientTool)
	}
	return g
}

// validateCase rejects a call pattern that names an unknown tool or parameter, and so could never match.
func (g *group) validateCase(c *Case) error {
	for _, t := range c.turns {
		for _, p := range flattenPatterns(slices.Concat(t.Calls, t.Allow)) {
			tool := g.toolsByName[p.Tool]
			if tool == nil {
				return g.file.document.newError(p.pointer, "neither the case nor the agent file has a tool %q; the tools are %.600s", p.Tool, strings.Join(slices.Sorted(maps.Keys(g.toolsByName)), ", "))
			}
			properties := describeParameters(tool).Properties
			for name, m := range p.Args {
				if len(properties) > 0 && properties[name] == nil && !m.matches(nil) {
					return g.file.document.newError(p.pointer.AppendToken("args").AppendToken(name), "%s has no such parameter; use one of %s", p.Tool, strings.Join(slices.Sorted(maps.Keys(properties)), ", "))
				}
			}
		}
	}
	return nil
}

// splitByHistory puts the cases that share a seeded history in one batch. A batch
// runs in sequence, so that its history is computed once.
func (g *group) splitByHistory() (batches [][]*Case) {
	indexes := map[string]int{}
	for _, c := range g.cases {
		if len(c.history) == 0 {
			batches = append(batches, []*Case{c})
			continue
		}
		firstMessage := string(c.history[0].User)
		if _, isKnown := indexes[firstMessage]; !isKnown {
			indexes[firstMessage], batches = len(batches), append(batches, nil)
		}
		batches[indexes[firstMessage]] = append(batches[indexes[firstMessage]], c)
	}
	slices.SortStableFunc(batches, func(a, b []*Case) int { return len(b) - len(a) })
	return batches
}
