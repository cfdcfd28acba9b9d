package agent

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
	"hearth/internal/toolsearch"
)

const (
	// maxWholeToolsPercent is the share of the context up to which every tool is offered.
	maxWholeToolsPercent = 30
	// Up to maxSmallSetTools tools may take half of the context: a selection would have most of them.
	maxSmallSetTools = 8
	// maxNamedTools bounds the tools that the prompt names and the grammar admits before they are offered.
	maxNamedTools = 128
	// maxOfferedTools bounds the tools for one message or search.
	maxOfferedTools = 8
	// maxOfferTokens bounds their tokens, unless the best match alone has more: each is prefilled while the user waits.
	maxOfferTokens = 768
)

var declareSearchTool = sync.OnceValue(func() tools.Tool {
	return mustDeclareBuiltin("search_tools", "Finds more tools. Call it when the request needs a tool that you have not been shown.",
		`{"type":"object","properties":{"query":{"type":"string","description":"A tool's name, or what it does in a few English words"}},"required":["query"]}`)
})

// toolCatalog is a set of tools that is too large to offer whole. It is immutable.
type toolCatalog struct {
	tools       []*tools.Tool
	contextSize int
	searchTool  *tools.Tool
	loadIndex   func() *toolsearch.Index
	// namesTools means that the search tool's description has the name of every tool.
	namesTools bool
	// defersInstructions means that a server's instructions come with its first offered tool.
	defersInstructions bool
}

// searchResult is the body of the search tool's response. The definitions are added to each prompt, not to history.
type searchResult struct {
	Tools  []string `json:"tools"`
	Detail string   `json:"detail,omitempty"`
}

// estimateToolTokens needs no tokenizer, so that a selection is the same in every state of the engine.
func estimateToolTokens(tool *tools.Tool) int {
	const envelopeTokens = 20
	return envelopeTokens + engine.EstimateTextTokens(tool.Description) + (len(tool.Name)+len(tool.Schema.ForModel()))/4
}

func needsSelection(available []*tools.Tool, contextSize int) bool {
	tokenCount := 0
	for _, tool := range available {
		tokenCount += estimateToolTokens(tool)
	}
	if len(available) <= maxSmallSetTools {
		return len(available) > 1 && tokenCount > contextSize/2
	}
	return 100*tokenCount > maxWholeToolsPercent*contextSize
}

// newToolCatalog returns the catalog of available. Its search tool has a name that is not in declared.
func newToolCatalog(available, declared []*tools.Tool, contextSize int) *toolCatalog {
	c := &toolCatalog{tools: available, contextSize: contextSize}
	c.loadIndex = sync.OnceValue(func() *toolsearch.Index { return toolsearch.New(available) })
	c.defersInstructions = engine.EstimateTextTokens(tools.FormatServerInstructions(available)) > contextSize/16
	c.searchTool = bindBuiltin(declareSearchTool(), findFreeName(declareSearchTool().Name, declared), c.runSearch)
	var toolNames, serverNames []string
	for _, tool := range available {
		toolNames = append(toolNames, tool.Name)
		if tool.Server != nil && !slices.Contains(serverNames, tool.Server.Name) {
			serverNames = append(serverNames, tool.Server.Name)
		}
	}
	const bytesPerToken = 4
	nameList := strings.Join(toolNames, ", ")
	c.namesTools = len(available) <= maxNamedTools && len(nameList)/bytesPerToken <= contextSize/6
	if c.namesTools {
		c.searchTool.Description += " These exist: " + nameList
	} else if len(serverNames) > 0 {
		c.searchTool.Description += " There are tools for: " + strings.Join(serverNames, ", ")
	}
	return c
}

// limitOffer returns the tools of ranked to offer for one message or search. They have at most maxTokens.
func (c *toolCatalog) limitOffer(ranked []*tools.Tool, maxTokens int) []*tools.Tool {
	if len(ranked) == 0 {
		return nil
	}
	usualTokens := min(c.contextSize/4, maxOfferTokens)
	return limitTokens(ranked, min(max(usualTokens, estimateToolTokens(ranked[0])), maxTokens))
}

// limitTokens returns the tools of ranked that fit maxTokens, with priority to the first.
func limitTokens(ranked []*tools.Tool, maxTokens int) (fitting []*tools.Tool) {
	for _, tool := range ranked {
		if tokenCount := estimateToolTokens(tool); tokenCount <= maxTokens {
			fitting, maxTokens = append(fitting, tool), maxTokens-tokenCount
		}
	}
	return fitting
}

// runSearch is the search tool. A query that is a tool's name finds that tool alone.
func (c *toolCatalog) runSearch(arguments struct{ Query string }) tools.Result {
	ranked := []*tools.Tool{findTool(c.tools, strings.TrimSpace(arguments.Query))}
	if ranked[0] == nil {
		ranked = c.loadIndex().Search(arguments.Query, maxOfferedTools)
	}
	result := searchResult{Tools: []string{}}
	for _, tool := range c.limitOffer(ranked, c.contextSize/2) {
		result.Tools = append(result.Tools, tool.Name)
	}
	if len(result.Tools) == 0 {
		result.Detail = "No tool matches. Search with other English words, or tell the user that you have no tool for this."
	}
	body, _ := json.Marshal(result) // strings always encode
	return tools.Result{Body: body}
}

// decodeSearchResult returns the tools that response lists, if it is from the search tool.
func (c *toolCatalog) decodeSearchResult(response conversation.Response) (found []*tools.Tool) {
	var result searchResult
	if response.Name != c.searchTool.Name || json.Unmarshal(response.Body, &result) != nil {
		return nil
	}
	for _, name := range result.Tools {
		if tool := findTool(c.tools, name); tool != nil {
			found = append(found, tool)
		}
	}
	return found
}
