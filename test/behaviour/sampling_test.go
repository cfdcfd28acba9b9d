package behaviour

import (
	"maps"
	"reflect"
	"strings"
	"testing"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/engine/llama"
)

func TestEveryOptionOfTheContractIsMapped(t *testing.T) {
	listNames := func(options any) (names map[string]bool) {
		names = map[string]bool{}
		for _, field := range reflect.VisibleFields(reflect.TypeOf(options)) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				names[name] = true
			}
		}
		return names
	}
	assertEqual(t, "option names", listNames(agent.Options{}), listNames(api.Options{}))
}

func TestSamplingOptionsOverrideTheAgentFile(t *testing.T) {
	defaults := agent.Options{Sampling: engine.Sampling{MinP: new(0.1), PresencePenalty: new(1.5), Stop: []string{"x"}}}
	runScripted(t, enginetest.NewTextModel("ok"), serverConfig{agent: agent.Config{Options: defaults}}, func(t *testing.T, server *testServer) {
		server.postAndWait("/single-turn", object{"text": "hi", "options": object{"minP": 0, "repetitionPenalty": 1.1, "stop": []string{}}})
		expected := object{"min_p": 0.0, "presence_penalty": 1.5, "repeat_penalty": 1.1, "repetition_penalty": 1.1}
		assertEqual(t, "request fields", maps.Collect(server.engine.lastRequest().ChatFields()), expected)
		for _, options := range []object{{"minP": 1.1}, {"presencePenalty": -3}, {"repetitionPenalty": 0}} {
			server.assertAPIError(400, "invalid_request", "POST /single-turn", object{"text": "hi", "options": options})
		}
	})
}

func TestRealModelSamplingOptionsReachTheRuntime(t *testing.T) {
	server := startRealModelServer(t, llama.Config{ContextSize: 256}, serverConfig{})
	generateText := func(options object) string {
		options["maxOutputTokens"] = 10
		return server.postAndWait("/single-turn", object{"text": "Repeat: cat cat cat cat cat cat cat cat", "options": options}).Text
	}
	greedyText := generateText(object{})
	assertEqual(t, "text with minP 1", generateText(object{"minP": 1, "temperature": 2, "seed": 1}), greedyText)
	for name, value := range (object{"repetitionPenalty": 2, "presencePenalty": 2}) {
		assertTrue(t, generateText(object{name: value}) != greedyText, "%s did not change %q", name, greedyText)
	}
}
