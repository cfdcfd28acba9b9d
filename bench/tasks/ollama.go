package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"hearth/bench/internal/chat"
)

// probePattern splits the prompt of probeExchange at its placeholders.
var probePattern = regexp.MustCompile(`(?s)^(.*)QUESTION_(.*)NAME_(.*)\{"KEY_": 1\}(.*)RESULT_(.*)$`)

var probeExchange = chat.Exchange{Question: "QUESTION_", Call: &chat.Call{Name: "NAME_", Args: `{"KEY_": 1}`}, Response: []byte("RESULT_")}

// deriveOllamaTemplate returns a Go template with which Ollama renders one turn of config exactly as
// the llama-server at url does. The instructions and tools are literal text in it, because Ollama
// drops schema keywords and reorders the rest.
func deriveOllamaTemplate(ctx context.Context, url string, config chat.Config) (string, error) {
	var prompts []string
	for _, exchange := range []chat.Exchange{{Question: probeExchange.Question}, probeExchange} {
		config.History = []chat.Exchange{exchange}
		prompt, err := chat.NewPlain(chat.Endpoint{URL: url}, config).RenderPrompt(ctx)
		if err != nil {
			return "", err
		}
		prompts = append(prompts, prompt)
	}
	return buildOllamaTemplate(prompts[0], prompts[1])
}

// buildOllamaTemplate takes the prompts of probeExchange before the call and after the result.
func buildOllamaTemplate(questionPrompt, resultPrompt string) (string, error) {
	parts := probePattern.FindStringSubmatch(resultPrompt)
	if parts == nil {
		return "", fmt.Errorf("the chat template does not render a call as a name and JSON arguments; omit %s from -systems", ollama)
	}
	_, afterQuestion, _ := strings.Cut(questionPrompt, probeExchange.Question)
	header, beforeArguments, beforeResult, afterResult := parts[1], parts[3], parts[4], parts[5]
	beforeName, isExtension := strings.CutPrefix(parts[2], afterQuestion)
	if !isExtension {
		return "", fmt.Errorf("the chat template renders a call without its generation prompt; omit %s from -systems", ollama)
	}
	quote := func(text string) string { return "{{ " + strconv.Quote(text) + " }}" }
	// Ollama takes the marker of a call from the first text after "if .ToolCalls", so beforeName is not quoted.
	return `{{ if .Tools }}` + quote(header) + `{{ end }}{{ range .Messages }}` +
		`{{ if eq .Role "user" }}{{ .Content }}` + quote(afterQuestion) +
		`{{ else if eq .Role "tool" }}` + quote(beforeResult) + `{{ .Content }}` + quote(afterResult) +
		`{{ else if eq .Role "assistant" }}{{ .Content }}` +
		`{{ if .ToolCalls }}{{ range .ToolCalls }}` + beforeName + `{{ .Function.Name }}` + quote(beforeArguments+"{") +
		`{{ $separator := "" }}{{ range $key, $value := .Function.Arguments }}{{ $separator }}{{ json $key }}: {{ json $value }}{{ $separator = ", " }}{{ end }}` +
		quote("}") + `{{ end }}{{ end }}{{ end }}{{ end }}`, nil
}
