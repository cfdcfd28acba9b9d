package handlers

import (
	"context"
	"slices"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/auth"
	"hearth/internal/tools"
)

func (s *server) ListAgents(ctx context.Context, _ api.ListAgentsRequestObject) (api.ListAgentsResponseObject, error) {
	return api.ListAgents200JSONResponse{Agents: s.listAgents(getCaller(ctx).grant)}, nil
}

// listAgents describes the agents that grant may use. Errors name files and quote
// the output of MCP servers, so only the main token gets them.
func (s *server) listAgents(grant *auth.Grant) []api.Agent {
	visible := slices.DeleteFunc(s.Agents.List(), func(d agent.Description) bool {
		return !grant.AllowsAgent(d.Name) || !d.IsAvailable && !grant.IsMain()
	})
	encodeError := func(text string) *string {
		if !grant.IsMain() {
			return nil
		}
		return nilIfZero(text)
	}
	agents := mapSlice(visible, func(d agent.Description) api.Agent {
		servers := mapSlice(d.Servers, func(server tools.ServerStatus) api.McpServerStatus {
			return api.McpServerStatus{
				Name: server.Name, Agent: &d.Name, State: string(server.State), Tools: append([]string{}, server.Tools...), Error: encodeError(server.Error),
			}
		})
		return api.Agent{
			Name: d.Name, Description: nilIfZero(d.Description), IsAvailable: d.IsAvailable,
			Tools: append([]string{}, d.Tools...), McpServers: servers, Error: encodeError(d.Error),
		}
	})
	if index := slices.IndexFunc(agents, func(a api.Agent) bool { return a.IsAvailable }); index >= 0 {
		agents[index].IsDefault = true
	}
	return agents
}

// selectImportAgent returns the agent of a session that body creates, or "" for the default.
// A server with one agent imports the export of any other server, whatever its agent was named there.
func (s *server) selectImportAgent(body api.SessionRequest) string {
	if isExport := body.Id != nil && body.History != nil; isExport && len(s.Agents.List()) == 1 {
		return ""
	}
	return valueOrZero(body.Agent)
}
