// Package eval scores an agent on cases: conversations with mocked tool results,
// expected calls and checks on the answer. docs/evaluation.md has the file format.
//
// load.go reads a file into the types of cases.go. run.go schedules the cases, and
// turn.go gives each to a Loop, whose model calls go through the ReplyCache.
// score.go judges each call and answer as it arrives.
package eval

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"regexp"
	"slices"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/tools"
)

// File is a validated case file.
type File struct {
	Path  string
	Cases []*Case

	instructions *string // nil for the agent file's
	options      agent.Options
	realTools    []string // globs
	document     *document
	// agentMocks locates the mocks of tools that the file does not declare, and the agent file therefore must.
	agentMocks map[string]jsontext.Pointer
}

// UsesRealTools reports whether the file lets any MCP tool run.
func (f *File) UsesRealTools() bool { return len(f.realTools) > 0 }

// FilterCases keeps the cases whose name matches namePattern and that have all of tags.
func (f *File) FilterCases(namePattern *regexp.Regexp, tags []string) {
	f.Cases = slices.DeleteFunc(f.Cases, func(c *Case) bool {
		lacksTag := slices.ContainsFunc(tags, func(tag string) bool { return !slices.Contains(c.Tags, tag) })
		return lacksTag || !namePattern.MatchString(c.Name)
	})
}

// Case is one conversation to score.
type Case struct {
	Name string
	Tags []string

	toolSet *toolSet
	mocks   map[string]list[mock]
	history []seededTurn
	turns   []turn
}

// toolSet is shared by the cases that list the same tools.
type toolSet struct {
	tools []*tools.Tool
	mocks map[string]list[mock]
}

// The types below are the file's format.

type fileSpec struct {
	// Definitions holds YAML anchors.
	Definitions  jsontext.Value             `json:"definitions"`
	Include      list[string]               `json:"include"`
	Instructions *string                    `json:"instructions"`
	Options      agent.Options              `json:"options"`
	Tags         list[text]                 `json:"tags"`
	ToolSets     map[string]list[toolEntry] `json:"toolSets"`
	Tools        list[toolEntry]            `json:"tools"`
	Mocks        map[string]list[mock]      `json:"mocks"`
	RealTools    list[string]               `json:"realTools"`
	Cases        []caseSpec                 `json:"cases"`
}

type caseSpec struct {
	Name    text                  `json:"name"`
	Tags    list[text]            `json:"tags"`
	Tools   list[toolEntry]       `json:"tools"`
	Mocks   map[string]list[mock] `json:"mocks"`
	History list[seededTurn]      `json:"history"`
	Turns   []turn                `json:"turns"`
	turn                          // a case of one turn
}

// toolEntry is a declaration, or the name of a tool set.
type toolEntry struct {
	toolSpec
	setName string
	pointer jsontext.Pointer
}

type toolSpec struct {
	Name        string         `json:"name"`
	Description text           `json:"description"`
	Parameters  jsontext.Value `json:"parameters"`
	Mocks       list[mock]     `json:"mocks"`
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (e *toolEntry) UnmarshalJSONFrom(decoder *jsontext.Decoder) (err error) {
	if decoder.PeekKind() == '"' {
		err = json.UnmarshalDecode(decoder, &e.setName)
	} else {
		err = json.UnmarshalDecode(decoder, &e.toolSpec)
	}
	e.pointer = decoder.StackPointer()
	return err
}

// mockResult is what a tool returns instead of running.
type mockResult struct {
	Result jsontext.Value `json:"result"`
	Error  text           `json:"error"`
}

func (m mockResult) isSet() bool { return m.Result != nil || m.Error != "" }

func (m mockResult) toResult() tools.Result {
	switch {
	case m.Error != "":
		return tools.NewErrorResult(string(m.Error))
	case m.Result == nil:
		return tools.Result{Body: []byte(`{"ok":true}`)}
	}
	return tools.Result{Body: compactJSON(m.Result)}
}

// mock applies to the calls whose arguments match When.
type mock struct {
	When memberMatchers `json:"when"`
	mockResult
}

// seededTurn is a finished turn of a case's history.
type seededTurn struct {
	User   text             `json:"user"`
	Calls  list[seededCall] `json:"calls"`
	Answer text             `json:"answer"`
}

type seededCall struct {
	Tool string         `json:"tool"`
	Args jsontext.Value `json:"args"`
	mockResult
}

// turn is a message, and what must follow it.
type turn struct {
	User    text              `json:"user"`
	Calls   list[callPattern] `json:"calls"`
	Ordered bool              `json:"ordered"`
	Allow   list[callPattern] `json:"allow"`
	Ask     bool              `json:"ask"`
	Answer  *answerChecks     `json:"answer"`
}

// callPattern describes calls. It may be written as a tool's name.
type callPattern struct {
	callSpec
	pointer jsontext.Pointer
}

type callSpec struct {
	Tool string `json:"tool"`
	// Args is nil if the arguments are not checked.
	Args memberMatchers `json:"args"`
	mockResult
	OneOf []callPattern `json:"oneOf"`
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (p *callPattern) UnmarshalJSONFrom(decoder *jsontext.Decoder) (err error) {
	if decoder.PeekKind() == '"' {
		err = json.UnmarshalDecode(decoder, &p.Tool)
	} else {
		err = json.UnmarshalDecode(decoder, &p.callSpec)
	}
	p.pointer = decoder.StackPointer()
	return err
}

// listAlternatives returns the patterns that name a tool: p, or those of its oneOf.
func (p callPattern) listAlternatives() []callPattern {
	if len(p.OneOf) == 0 {
		return []callPattern{p}
	}
	return flattenPatterns(p.OneOf)
}

func flattenPatterns(patterns []callPattern) (alternatives []callPattern) {
	for _, p := range patterns {
		alternatives = append(alternatives, p.listAlternatives()...)
	}
	return alternatives
}

type answerChecks struct {
	Contains   list[text]    `json:"contains"`
	Matches    list[pattern] `json:"matches"`
	NotMatches list[pattern] `json:"notMatches"`
}

// buildHistory returns the seeded turns as entries, with the same call ids in every run.
func (c *Case) buildHistory() (entries []conversation.Content) {
	for _, seeded := range c.history {
		entries = append(entries, conversation.NewTextContent(conversation.User, string(seeded.User)))
		for _, call := range seeded.Calls {
			id, result := fmt.Sprintf("seed%05d", len(entries)), call.toResult()
			if call.Args == nil {
				call.Args = []byte("{}")
			}
			entries = append(entries,
				conversation.Content{Role: conversation.Model, Parts: []conversation.Part{conversation.Call{ID: id, Name: call.Tool, Args: compactJSON(call.Args)}}},
				conversation.Content{Role: conversation.User, Parts: []conversation.Part{conversation.Response{ID: id, Name: call.Tool, Body: result.Body, IsError: result.IsError}}})
		}
		entries = append(entries, conversation.NewTextContent(conversation.Model, string(seeded.Answer)))
	}
	return entries
}
