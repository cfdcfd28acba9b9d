//go:build published_templates

package llama

import (
	"os"
	"path/filepath"
	"testing"
)

// TestPublishedTemplates checks the publishers' own templates. HEARTH_TEMPLATE_DIR
// is the models/templates directory of a llama.cpp checkout.
func TestPublishedTemplates(t *testing.T) {
	directory := os.Getenv("HEARTH_TEMPLATE_DIR")
	if directory == "" {
		t.Fatal("HEARTH_TEMPLATE_DIR is not set; set it to llama.cpp's models/templates directory")
	}
	chatML := []string{"<|im_start|>", "<tool_call>", "</tool_call>", "<tool_response>", "</think>"}
	for _, c := range []templateCase{
		{file: "Qwen-Qwen3-0.6B", markers: chatML, reasoning: true},
		{file: "Qwen3.5-4B", markers: append(chatML, "<function=", "<parameter="), reasoning: true},
		{file: "meta-llama-Llama-3.2-3B-Instruct", markers: []string{"<|eot_id|>", "<|start_header_id|>"}, singleCall: true, dateLayout: "02 Jan 2006"},
		{file: "mistralai-Mistral-Nemo-Instruct-2407", markers: []string{"[INST]", "[TOOL_CALLS]", "[/TOOL_RESULTS]"}},
		{file: "Mistral-Small-3.2-24B-Instruct-2506", markers: []string{"[INST]", "[TOOL_CALLS]", "[ARGS]"}, dateLayout: "2006-01-02"},
		{file: "mistralai-Ministral-3-14B-Reasoning-2512", markers: []string{"[INST]", "[TOOL_CALLS]", "[THINK]"}, reasoning: true},
		{file: "google-gemma-2-2b-it", markers: []string{"<start_of_turn>", "<end_of_turn>"}, noTools: true},
		{file: "google-gemma-4-31B-it", markers: []string{"<|turn>", "<turn|>", "<|tool_call>", `<|"|>`}, reasoning: true, recomputesCall: true},
		{file: "ibm-granite-granite-3.3-2B-Instruct", markers: []string{"<|start_of_role|>", "<|end_of_text|>", "<|tool_call|>"}, recomputesCall: true, dateLayout: "January 02, 2006"},
		{file: "ibm-granite-granite-4.0", markers: []string{"<|start_of_role|>", "<tool_call>", "<tool_response>"}},
		{file: "LFM2-8B-A1B", markers: []string{"<|im_start|>", "<|tool_response_start|>", "<|tool_call_start|>"}},
		{file: "LFM2.5-Instruct", markers: []string{"<|im_start|>", "<|tool_call_start|>"}},
		{file: "LFM2.5-8B-A1B", markers: []string{"<|im_start|>", "<|tool_call_start|>"}, reasoning: true},
		{file: "openai-gpt-oss-120b", markers: []string{"<|start|>", "<|channel|>", "<|call|>"}, singleCall: true, reasoning: true, dateLayout: "2006-01-02"},
		{file: "openbmb-MiniCPM5-1B", markers: []string{"<|im_start|>", "<function", "</function>", "<param"}, reasoning: true},
	} {
		t.Run(c.file, func(t *testing.T) { checkTemplate(t, filepath.Join(directory, c.file+".jinja"), c) })
	}
}
