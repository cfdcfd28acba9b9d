// Command selection measures how often a message is offered the tools that it needs, before the
// model searches for any. It runs no model. Its argument is tuning.yaml or heldout.yaml.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/engine/enginetest"
	"hearth/internal/tools"
)

const contextSize = 4096

type suite struct {
	Tools   map[string][]string          // the description, and then the parameters
	Queries map[string]map[string]string // by kind, the expected tools of each query
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("Usage: selection SUITE.yaml")
	}
	if err := runSuite(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func runSuite(ctx context.Context, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var s suite
	if err := yaml.Unmarshal(data, &s); err != nil {
		return err
	}
	declared, err := s.declareTools()
	if err != nil {
		return err
	}
	a := agent.New(enginetest.New(contextSize, enginetest.NewTextModel()), agent.Config{Tools: declared})
	for _, kind := range slices.Sorted(maps.Keys(s.Queries)) {
		queries, hitCount, offerCount := s.Queries[kind], 0, 0
		for _, query := range slices.Sorted(maps.Keys(queries)) {
			offered, err := listMatchedTools(ctx, a, query)
			if err != nil {
				return err
			}
			offerCount += len(offered)
			if slices.ContainsFunc(strings.Fields(queries[query]), func(name string) bool { return !slices.Contains(offered, name) }) {
				fmt.Printf("  miss: %q needs %s, was offered %v\n", query, queries[query], offered)
			} else {
				hitCount++
			}
		}
		fmt.Printf("%s: %d of %d queries have their tools, with %.1f of %d tools offered\n", kind, hitCount, len(queries), float64(offerCount)/float64(len(queries)), len(declared))
	}
	return nil
}

func (s suite) declareTools() ([]*tools.Tool, error) {
	var specs []tools.Spec
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		properties := map[string]any{}
		for _, parameter := range s.Tools[name][1:] {
			properties[parameter] = map[string]string{"type": "string"}
		}
		parameters, err := json.Marshal(map[string]any{"type": "object", "properties": properties})
		if err != nil {
			return nil, err
		}
		specs = append(specs, tools.Spec{Name: name, Description: s.Tools[name][0], Parameters: parameters})
	}
	return tools.Declare(specs)
}

func listMatchedTools(ctx context.Context, a *agent.Agent, query string) (names []string, err error) {
	preview, err := a.PreviewPrompt(ctx, agent.Turn{Message: conversation.NewTextContent(conversation.User, query)})
	for _, tool := range preview.Tools {
		if tool.Reason == conversation.OfferMatched {
			names = append(names, tool.Name)
		}
	}
	return names, err
}
