package agent

import (
	"context"
	"encoding/json"
	"fmt"

	"hearth/internal/tools"
)

// mustDeclareBuiltin returns the declaration of one of Hearth's own tools.
func mustDeclareBuiltin(name, description, parameters string) tools.Tool {
	declared, err := tools.Declare([]tools.Spec{{Name: name, Description: description, Parameters: []byte(parameters), ReadOnly: true}})
	if err != nil {
		panic(err)
	}
	return *declared[0]
}

// findFreeName returns name, with a numeric suffix if a tool of declared has it.
func findFreeName(name string, declared []*tools.Tool) string {
	candidate := name
	for suffix := 2; findTool(declared, candidate) != nil; suffix++ {
		candidate = fmt.Sprint(name, "_", suffix)
	}
	return candidate
}

// bindBuiltin returns a copy of declaration that has the given name, and calls run with its decoded arguments.
func bindBuiltin[Arguments any](declaration tools.Tool, name string, run func(Arguments) tools.Result) *tools.Tool {
	declaration.Name = name
	declaration.Run = func(_ context.Context, encoded json.RawMessage) tools.Result {
		var arguments Arguments
		if err := json.Unmarshal(encoded, &arguments); err != nil {
			return tools.NewErrorResult(err.Error())
		}
		return run(arguments)
	}
	return &declaration
}

// isBuiltinTool reports whether name is that of the search, paging or reply tool.
func (m *contextManager) isBuiltinTool(name string) bool {
	return name == m.pagingToolName || name == m.replyToolName || m.catalog != nil && name == m.catalog.searchTool.Name
}
