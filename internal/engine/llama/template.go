package llama

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/marker"
	"hearth/internal/engine/openaichat"
)

// templateTraits describes the chat template. It is read-only once the runtime serves.
type templateTraits struct {
	supportsTools  bool
	parallelCalls  bool
	call           *callSyntax // nil if the template renders no calls
	routing        engine.Routing
	callFormat     *callFormat // nil unless a callDecoder can generate its calls
	prefillByKwarg bool        // patchTemplate made it print the kwarg hearth_prefill
	// grammarPrefix is set if an assistant prefill would change the generation prompt; see continueAnswer.
	grammarPrefix string

	hasThinkTags      bool // reasoning is written in <think> tags
	keepsAnswers      bool // a past answer renders as it was generated
	movesPrefix       bool // instructions or tools render beside the last user message
	dropsInstructions bool // instructions do not render after a tool result
	needsArrayItems   bool // an array schema without "items" does not render
	// needsBlankReasoning means that a call renders with the generation prompt's
	// empty thinking block only if it has reasoning.
	needsBlankReasoning bool

	dateFormats []string // the arguments of its strftime_now calls
	// printsDate says whether it prints the date with (true) and without (false) instructions.
	printsDate map[bool]bool
}

var (
	jinjaComment = regexp.MustCompile(`(?s)\{#.*?#\}`)
	// tagPattern matches <tag>, </tag>, <|tag|>, [TAG], and the stem of <tag=…> or <tag name=…>.
	tagPattern = regexp.MustCompile(`(<\|"\|>|</?[\pL|｜][\pL\d_|｜▁:.-]*>|\[/?[A-Z][A-Z_]{2,}\])|(<[a-z_]+)(?:=| name=)`)
)

// findMarkers returns the tags in text, and those of tokens that occur in it.
func findMarkers(text string, tokens []string) []string {
	text = jinjaComment.ReplaceAllString(text, "")
	markers := slices.DeleteFunc(slices.Clone(tokens), func(token string) bool { return !strings.Contains(text, token) })
	for _, match := range tagPattern.FindAllStringSubmatch(text, -1) {
		markers = append(markers, match[1]+match[2])
	}
	return markers
}

// Texts of the probe conversations, which no template contains.
const (
	probeInstructions = "Zinstructions"
	probeQuestion     = "Zquestion"
	probeAnswer       = "Zanswer"
	probeCallID       = "c00000000"
	probeToolName     = "get_probe"
)

// probeTemplate learns the template's traits and markers by rendering small
// conversations. A user-defined token is a marker only if the template uses it.
func (c *runtimeProcess) probeTemplate(ctx context.Context, source string, model modelFile) error {
	traits := &c.traits
	traits.prefillByKwarg = strings.Contains(source, "hearth_prefill")
	traits.hasThinkTags = strings.Contains(source, "</think>")
	for _, match := range strftimeCall.FindAllStringSubmatch(source, -1) {
		traits.dateFormats = append(traits.dateFormats, match[1][1:len(match[1])-1])
	}
	question, answer := conversation.NewTextContent(conversation.User, probeQuestion), conversation.NewTextContent(conversation.Model, probeAnswer)
	followUp := conversation.NewTextContent(conversation.User, "Zfollowup")
	base := engine.Prompt{Instructions: probeInstructions, Contents: []conversation.Content{question}}
	if _, err := c.applyTemplate(ctx, base); err != nil {
		return fmt.Errorf("the chat template does not render: %w", err)
	}
	if traits.supportsTools {
		base.Tools = []conversation.Tool{{Name: probeToolName, Parameters: []byte(`{"type":"object","properties":{"key":{"type":"string"}}}`)}}
	}
	// renderPrompt returns "" if the template raises an exception, which is a trait too.
	renderPrompt := func(prompt engine.Prompt, contents ...conversation.Content) string {
		prompt.Contents = contents
		text, _ := c.applyTemplate(ctx, prompt)
		return text
	}

	first, second := renderPrompt(base, question), renderPrompt(base, question, answer, followUp)
	beforeQuestion, _, _ := strings.Cut(first, probeQuestion)
	traits.keepsAnswers = strings.HasPrefix(second, first+probeAnswer)
	traits.movesPrefix = !strings.HasPrefix(second, beforeQuestion)
	traits.printsDate = map[bool]bool{}
	for _, instructions := range []string{"", probeInstructions} {
		earlyPrompt, latePrompt := base, base
		earlyPrompt.Instructions, earlyPrompt.Date = instructions, time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
		latePrompt.Instructions, latePrompt.Date = instructions, time.Date(2002, 2, 2, 0, 0, 0, 0, time.UTC)
		traits.printsDate[instructions != ""] = renderPrompt(earlyPrompt, question) != renderPrompt(latePrompt, question)
	}
	markers := findMarkers(source+second, model.metadata.UserDefinedTokens)

	if traits.supportsTools {
		call := conversation.Content{Role: conversation.Model, Parts: []conversation.Part{
			conversation.Call{ID: probeCallID, Name: probeToolName, Args: []byte(`{"key":"value"}`)},
		}}
		result := conversation.Content{Role: conversation.User, Parts: []conversation.Part{
			conversation.Response{ID: probeCallID, Name: probeToolName, Body: []byte("1")},
		}}
		loop := renderPrompt(base, question, call, result)
		markers = append(markers, findMarkers(loop, model.metadata.UserDefinedTokens)...)
		traits.call = c.findCallSyntax(ctx, renderPrompt(engine.Prompt{}, question, call, result, answer, followUp), renderPrompt(engine.Prompt{}, question, answer, followUp))
		if traits.call != nil && !traits.prefillByKwarg {
			twoCalls := conversation.Content{Role: conversation.Model, Parts: slices.Concat(answer.Parts, call.Parts)}
			if traits.parallelCalls {
				twoCalls.Parts = append(twoCalls.Parts, conversation.Call{ID: "c00000001", Name: probeToolName, Args: []byte(probeArguments)})
			}
			if format := findCallFormat(renderPrompt(base, question, twoCalls, result), traits.call, traits.parallelCalls); format != nil && c.probeContinuation(ctx, base, first) {
				traits.callFormat = format
				if model.profile.MinCallLogOdds > 0 {
					traits.routing = engine.Routing{CallOpener: format.opener, MinLogOdds: model.profile.MinCallLogOdds}
				}
			}
		}
		traits.dropsInstructions = loop != "" && strings.Contains(first, probeInstructions) && !strings.Contains(loop, probeInstructions)
		call.Reasoning = blankReasoning
		traits.needsBlankReasoning = !strings.HasPrefix(loop, first) && strings.HasPrefix(renderPrompt(base, question, call, result), first)
		base.Tools[0].Parameters = []byte(`{"type":"object","properties":{"key":{"type":"array"}}}`)
		traits.needsArrayItems = renderPrompt(base, question) == ""
	}
	c.escaper = marker.NewEscaper(slices.Concat(markers, model.metadata.ControlTokens, model.profile.Markers))
	return ctx.Err()
}

// probeContinuation reports whether continueAnswer exactly extends rendered, the rendering of prompt.
func (c *runtimeProcess) probeContinuation(ctx context.Context, prompt engine.Prompt, rendered string) bool {
	renderContinuation := func() string {
		body := c.buildBody(engine.Request{Prompt: prompt})
		c.continueAnswer(body, probeAnswer)
		text, _ := c.renderBody(ctx, body) // "" is no extension
		return text
	}
	continued := renderContinuation()
	if continued == rendered+probeAnswer {
		return true
	}
	if start := strings.LastIndex(continued, "<think>"); start >= 0 {
		c.traits.grammarPrefix = strings.TrimSuffix(continued[start:], probeAnswer)
	}
	if renderContinuation() == rendered+probeAnswer {
		return true
	}
	c.traits.grammarPrefix = ""
	return false
}

var unclosedTag = regexp.MustCompile(`[<\[][^<>\[\]\s]*$`)

// findCallSyntax compares the rendering of a call with that of an answer at the
// same position. It returns nil if they show no start of a call.
func (c *runtimeProcess) findCallSyntax(ctx context.Context, withCall, withAnswer string) *callSyntax {
	common := unclosedTag.ReplaceAllString(withCall[:commonPrefixLength([]byte(withCall), []byte(withAnswer))], "")
	opener, _, found := strings.Cut(withCall[len(common):], probeToolName)
	opener, _, _ = strings.Cut(opener, probeCallID)
	if !found || strings.TrimSpace(opener) == "" {
		return nil
	}
	syntax := newCallSyntax(opener)
	if tag := "</" + syntax.marker[1:]; syntax.tagged && strings.Contains(withCall[len(common):], tag) {
		syntax.closingTag = tag
	}
	// The prefill ends at a token boundary: in "=get", "=" is part of the name's first token.
	var response struct {
		Tokens []struct {
			ID    int
			Piece any // a string, or the bytes of a partial character
		}
	}
	request := openaichat.Body{"content": opener + probeToolName, "parse_special": true, "with_pieces": true}
	if c.doRequest(ctx, "/tokenize", request, &response) == nil {
		excess := -len(probeToolName)
		for _, token := range slices.Backward(response.Tokens) {
			piece, _ := token.Piece.(string)
			if syntax.tagged && piece == syntax.marker {
				syntax.markerToken = token.ID
			}
			if excess < 0 {
				excess += len(piece)
			}
		}
		syntax.prefill = opener[:min(max(len(opener)-excess, 0), len(opener))]
	}
	return syntax
}
