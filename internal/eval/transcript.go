package eval

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// Entry is one step of a case's transcript.
type Entry struct {
	// Type is user, model (the raw output of a model call), prediction, tool, warning or answer.
	Type string `json:"type"`
	Text string `json:"text,omitzero"`
	// Calls are the model's, or the one that a tool answered with Text.
	Calls []string `json:"calls,omitempty"`
	// Tools are those that a model call could call.
	Tools []string `json:"tools,omitempty"`
	// Probabilities are a prediction's, for the token after Text.
	Probabilities map[string]float64 `json:"probabilities,omitempty"`
	Usage         Usage              `json:"usage,omitzero"`
	Seconds       float64            `json:"seconds,omitzero"`
}

func (e Entry) String() string {
	const shownTokenCount = 3
	words := slices.Concat([]string{e.Type + ":"}, e.Calls)
	if e.Text != "" {
		words = append(words, fmt.Sprintf("%q", e.Text))
	}
	tokens := slices.SortedFunc(maps.Keys(e.Probabilities), func(a, b string) int { return cmp.Compare(e.Probabilities[b], e.Probabilities[a]) })
	for _, token := range tokens[:min(len(tokens), shownTokenCount)] {
		words = append(words, fmt.Sprintf("%q=%.2f", token, e.Probabilities[token]))
	}
	return strings.Join(words, " ")
}

// Usage counts model calls and tokens. A replayed call counts as it did when it ran.
type Usage struct {
	ModelCalls    int `json:"modelCalls"`
	ReplayedCalls int `json:"replayedCalls"`
	Prefilled     int `json:"prefilledTokens"`
	Cached        int `json:"cachedTokens"`
	Decoded       int `json:"decodedTokens"`
	// Computed is the part of Prefilled and Decoded that was not replayed.
	Computed int `json:"computedTokens"`
}

// newUsage returns the usage of one model call.
func newUsage(tokens conversation.Usage, isReplayed bool) Usage {
	usage := Usage{ModelCalls: 1, Prefilled: tokens.Prompt - tokens.Cached, Cached: tokens.Cached, Decoded: tokens.Output}
	if isReplayed {
		usage.ReplayedCalls = 1
	} else {
		usage.Computed = usage.Prefilled + usage.Decoded
	}
	return usage
}

func (u *Usage) add(other Usage) {
	u.ModelCalls += other.ModelCalls
	u.ReplayedCalls += other.ReplayedCalls
	u.Prefilled += other.Prefilled
	u.Cached += other.Cached
	u.Decoded += other.Decoded
	u.Computed += other.Computed
}

// recorder collects the transcript of one case.
type recorder struct {
	isRerun bool // constant

	mu         sync.Mutex // guards the fields below
	entries    []Entry
	needsRerun bool
}

func (r *recorder) appendEntry(entry Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, entry)
}

func (r *recorder) readTranscript() (entries []Entry, needsRerun bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.entries), r.needsRerun
}

func (r *recorder) recordToolResult(call conversation.Call, result tools.Result) {
	r.appendEntry(Entry{Type: "tool", Calls: []string{call.Name + string(call.Args)}, Text: formatValue(result.Body)})
}

func (r *recorder) recordPrediction(answerPrefix string, prediction engine.Prediction, isReplayed bool, duration time.Duration) {
	r.appendEntry(Entry{
		Type: "prediction", Text: answerPrefix, Probabilities: prediction.Probabilities,
		Usage: newUsage(prediction.Usage, isReplayed), Seconds: duration.Seconds(),
	})
}

func (r *recorder) recordModelCall(request engine.Request, output reply, err error, isReplayed bool, duration time.Duration) {
	done := cmp.Or(output.Done, &engine.Done{Usage: conversation.Usage{Output: len(output.Deltas)}})
	entry := Entry{Type: "model", Usage: newUsage(done.Usage, isReplayed), Seconds: duration.Seconds()}
	var generated strings.Builder
	for _, d := range output.Deltas {
		generated.WriteString(d.Text)
	}
	entry.Text = generated.String()
	for _, tool := range request.CallableTools() {
		entry.Tools = append(entry.Tools, tool.Name)
	}
	for _, call := range done.Calls {
		entry.Calls = append(entry.Calls, call.Name+string(call.Args))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, entry)
	r.needsRerun = r.needsRerun || errors.Is(err, errIncompleteReply)
}
