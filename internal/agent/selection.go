package agent

import (
	"fmt"
	"slices"
	"strings"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/rawjson"
	"hearth/internal/tools"
)

// This file offers the tools of a toolCatalog. A template renders tools before the whole
// conversation, where a new one would invalidate the prefix cache. So a tool's definition is
// added to the entry at which it became relevant, and only the grammar has it as a tool.

// Offer records that prompts have the definition of a tool.
type Offer struct {
	Name   string                   `json:"name"`
	Reason conversation.OfferReason `json:"reason"`
	Entry  int                      `json:"entry"` // the index in history of the entry that carries it
}

// listVisibleOffers returns the offers of w whose entry is visible and whose tool is still declared.
func (m *contextManager) listVisibleOffers(w Window) (offers []Offer) {
	for _, offer := range w.Offers {
		if m.catalog != nil && offer.Entry >= w.Start && findTool(m.catalog.tools, offer.Name) != nil {
			offers = append(offers, offer)
		}
	}
	return offers
}

// offerTools offers those of candidates that are not offered yet at the entry with that index, and reports whether there were any.
func (m *contextManager) offerTools(candidates []*tools.Tool, reason conversation.OfferReason, entryIndex int) (isChanged bool) {
	for _, tool := range candidates {
		isSameTool := func(offer Offer) bool { return offer.Name == tool.Name }
		if i := slices.IndexFunc(m.window.Offers, isSameTool); i < 0 || m.window.Offers[i].Entry < m.window.Start {
			others := slices.DeleteFunc(slices.Clone(m.window.Offers), isSameTool) // forks share the slice
			m.window.Offers, isChanged = append(others, Offer{tool.Name, reason, entryIndex}), true
		}
	}
	return isChanged
}

// offerRelevantTools offers the tools that match the message, those that the previous turn called, which
// an imported history has no offers for, and those that this turn has found. It reports whether any is new.
func (m *contextManager) offerRelevantTools(current []conversation.Content) (isChanged bool) {
	c, messageIndex := m.catalog, len(m.history)
	if c == nil || len(current) == 0 {
		return false
	}
	message := m.base
	message.Contents = current[:1]
	maxTokens := min(m.contextSize/4, m.contextSize*7/8-engine.EstimateTokens(message))
	matched := c.limitOffer(c.loadIndex().Search(current[0].Text(), maxOfferedTools), maxTokens)
	isChanged = m.offerTools(matched, conversation.OfferMatched, messageIndex)
	called := limitTokens(m.listCalledTools(m.history[m.findPreviousTurn():]), maxTokens/2)
	isChanged = m.offerTools(called, conversation.OfferCalled, messageIndex) || isChanged
	for i := max(m.window.ShrinkEnd-messageIndex, 0); i < len(current); i++ {
		for response := range conversation.FilterParts[conversation.Response](current[i]) {
			isChanged = m.offerTools(c.decodeSearchResult(response), conversation.OfferSearched, messageIndex+i) || isChanged
		}
	}
	return isChanged
}

// hasOnlyFoundTools reports whether the turn has called only built-in tools, and its last step has found a tool.
func (m *contextManager) hasOnlyFoundTools(current []conversation.Content) bool {
	if m.catalog == nil || len(current) == 0 || len(m.listCalledTools(current)) > 0 {
		return false
	}
	response, _ := conversation.FindPart[conversation.Response](current[len(current)-1])
	return len(m.catalog.decodeSearchResult(response)) > 0
}

// offerCalledTools offers the tools of calls at the last entry, and reports whether the model has not seen one of them.
func (m *contextManager) offerCalledTools(calls []conversation.Call, current []conversation.Content) bool {
	if m.catalog == nil {
		return false
	}
	var callEntry conversation.Content
	for _, call := range calls {
		callEntry.Parts = append(callEntry.Parts, call)
	}
	called := limitTokens(m.listCalledTools([]conversation.Content{callEntry}), m.contextSize/2)
	return m.offerTools(called, conversation.OfferCalled, len(m.history)+len(current)-1)
}

// listCalledTools returns the tools of the catalog that entries call, the latest first.
func (m *contextManager) listCalledTools(entries []conversation.Content) (called []*tools.Tool) {
	for _, entry := range slices.Backward(entries) {
		for call := range conversation.FilterParts[conversation.Call](entry) {
			if tool := findTool(m.catalog.tools, call.Name); tool != nil && !slices.Contains(called, tool) {
				called = append(called, tool)
			}
		}
	}
	return called
}

// pruneOffers returns the visible offers, without those before the index end that no visible entry
// calls. The offers at the current message stay.
func (m *contextManager) pruneOffers(current []conversation.Content, end int) []Offer {
	if m.catalog == nil {
		return nil
	}
	called := m.listCalledTools(slices.Concat(m.history[m.window.Start:], current))
	return slices.DeleteFunc(m.listVisibleOffers(m.window), func(offer Offer) bool {
		return offer.Entry < end && offer.Entry != len(m.history) && findTool(called, offer.Name) == nil
	})
}

// addOffers adds the offers of w to prompt, whose contents are the entries from w.Start.
func (m *contextManager) addOffers(prompt *engine.Prompt, w Window) {
	toolsByEntry := map[int][]*tools.Tool{}
	for _, offer := range m.listVisibleOffers(w) {
		if offer.Entry-w.Start < len(prompt.Contents) {
			toolsByEntry[offer.Entry-w.Start] = append(toolsByEntry[offer.Entry-w.Start], findTool(m.catalog.tools, offer.Name))
		}
	}
	var offered []*tools.Tool
	for i := range prompt.Contents {
		if len(toolsByEntry[i]) == 0 {
			continue
		}
		var text string
		if m.isRemote { // it renders every tool that may be called
			prompt.Tools = slices.Concat(prompt.Tools, describeTools(toolsByEntry[i]))
		} else {
			text = formatDefinitions(toolsByEntry[i])
		}
		if m.catalog.defersInstructions {
			shownBytes := len(tools.FormatServerInstructions(offered))
			offered = append(offered, toolsByEntry[i]...)
			text += tools.FormatServerInstructions(offered)[shownBytes:]
		}
		if text != "" {
			prompt.Contents[i] = attachText(prompt.Contents[i], strings.TrimSpace(text))
		}
	}
}

func formatDefinitions(list []*tools.Tool) string {
	var text strings.Builder
	text.WriteString("Tools that you can call, if needed:")
	for _, tool := range describeTools(list) {
		fmt.Fprintf(&text, "\n"+`{"name":"%s","description":%s,"parameters":%s}`, tool.Name, rawjson.Quote(tool.Description), rawjson.Compact(tool.Parameters))
	}
	return text.String()
}

// attachText returns entry with text after its last response or, so that the request comes last, before its message.
func attachText(entry conversation.Content, text string) conversation.Content {
	for i, part := range slices.Backward(entry.Parts) {
		if response, isResponse := part.(conversation.Response); isResponse {
			response.Body = rawjson.Quote(decodeResultText(response.Body) + "\n\n" + text)
			entry.Parts = slices.Clone(entry.Parts)
			entry.Parts[i] = response
			return entry
		}
	}
	entry.Parts = slices.Concat([]conversation.Part{conversation.Text(text + "\n")}, entry.Parts)
	return entry
}

// listOfferedTools returns the tools whose definitions the last fitted prompt has, and the paging tool if it is needed.
func (m *contextManager) listOfferedTools() (offered []conversation.PreviewTool) {
	for _, tool := range m.base.Tools {
		reason := conversation.OfferAll
		if m.isBuiltinTool(tool.Name) {
			reason = conversation.OfferBuiltin
		}
		offered = append(offered, conversation.PreviewTool{Tool: tool, Reason: reason})
	}
	if len(offered) == 0 {
		return nil
	}
	for _, offer := range m.listVisibleOffers(m.window) {
		offered = append(offered, conversation.PreviewTool{Tool: describeTool(findTool(m.catalog.tools, offer.Name)), Reason: offer.Reason})
	}
	if m.losses.isPageable {
		offered = append(offered, conversation.PreviewTool{Tool: m.describePagingTool(), Reason: conversation.OfferBuiltin})
	}
	return offered
}

// listCallableTools returns the tools for the grammar, or nil if they are the prompt's. It admits each tool
// that the prompt names: otherwise it would turn a call to that tool into a call to another.
func (m *contextManager) listCallableTools(prompt engine.Prompt) (callable []conversation.Tool) {
	if m.isRemote {
		return nil
	}
	for _, tool := range m.listOfferedTools() {
		if tool.Reason == conversation.OfferAll || tool.Reason == conversation.OfferBuiltin || !m.catalog.namesTools {
			callable = append(callable, tool.Tool)
		}
	}
	if len(callable) > 0 && m.catalog != nil && m.catalog.namesTools {
		callable = append(callable, describeTools(m.catalog.tools)...)
	}
	if len(callable) == len(prompt.Tools) {
		return nil
	}
	return callable
}
