package llama

import (
	"encoding/json/jsontext"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/rawjson"
)

var refundTool = conversation.Tool{Name: "get_refund", Parameters: []byte(`{"type":"object","properties":{
	"note":{"type":"boolean"},"reason":{"enum":["late, {lost}"]},"id":{"enum":[7]}},"required":["id","reason"]}`)}

func TestExtendCall(t *testing.T) {
	format := &callFormat{middle: `", "arguments": `}
	tools := []conversation.Tool{
		orderTool, refundTool,
		{Name: "get_orders", Parameters: []byte(`{"type":"object","properties":{ }}`)},
		{Name: "get_any", Parameters: []byte(`{"type":"object"}`)},
		{Name: "get_union", Parameters: []byte(`{"properties":{"a":{}},"required":["a"],"anyOf":[{}]}`)},
	}
	const refund = `get_refund", "arguments": {"reason":`
	for _, c := range []struct {
		text, expected string
		state          callState
	}{
		{``, `get`, decodingName},
		{`get_order`, `get_order`, decodingName},
		{`get_order",`, `get_order", "arguments": {"id":`, decodingArguments},
		{`get_orders`, `get_orders", "arguments": {}`, callComplete},
		{`get_a`, `get_any", "arguments":`, decodingArguments},
		{`get_u`, `get_union", "arguments":`, decodingArguments},
		{`get_ref`, refund, decodingRequiredMember},
		{refund + ` "a\",`, refund + ` "a\",`, decodingRequiredMember},
		{refund + ` [1,`, refund + ` [1,`, decodingRequiredMember},
		{refund + ` "}",` + "\n", refund + ` "}", "id":`, decodingArguments},
		{refund + ` "a", "id": 7,`, refund + ` "a", "id": 7,`, decodingArguments},
		{refund + ` {}, "id": 7}}` + "\n", refund + ` {}, "id": 7}`, callComplete},
	} {
		if progress := format.extendCall(c.text, tools); progress.text != c.expected || progress.state != c.state {
			t.Errorf("%q gives %q in state %d, expected %q in state %d", c.text, progress.text, progress.state, c.expected, c.state)
		}
	}
}

func FuzzScanObject(f *testing.F) {
	f.Add(`{"a\"}":[1,{"b":"\\"}],"c":2}`)
	f.Fuzz(func(t *testing.T, text string) {
		end, _, _ := scanObject(text + "}")
		if value := jsontext.Value(text); value.IsValid() && text[0] == '{' && text[len(text)-1] == '}' && end != len(text) {
			t.Errorf("the object %q ends at %d", text, end)
		}
	})
}

func TestCallIsPrefilledAndComputedOnce(t *testing.T) {
	for _, template := range []string{"../../models/templates/smollm3.jinja", chatMLTemplate} {
		t.Run(filepath.Base(template), func(t *testing.T) {
			e := startEngine(t, Config{ChatTemplate: template})
			prompt := newPrompt("a", userText("Refund order 7."))
			prompt.Tools = nil
			request := engine.Request{Prompt: prompt, RequireCall: true, Callable: []conversation.Tool{refundTool}}
			setDecodeTime := func(perToken time.Duration) {
				speed := &e.currentPool().runtime.speed
				speed.decodePerToken, speed.requestOverhead = perToken, time.Millisecond
			}
			setDecodeTime(time.Nanosecond)
			_, decoded := mustGenerate(t, e, request, 60)
			setDecodeTime(time.Second)
			_, jumped := mustGenerate(t, e, request, 60)
			t.Logf("decoded: %s %+v; with jump-forward: %s %+v", decoded.Calls, decoded.Usage, jumped.Calls, jumped.Usage)
			if jumped.Truncated || len(jumped.Calls) != 1 || !jumped.Calls[0].Args.IsValid() {
				t.Fatalf("the result is %+v", jumped)
			}
			if jumped.Usage.Output > decoded.Usage.Output-15 {
				t.Errorf("%d tokens were decoded, against %d without jump-forward", jumped.Usage.Output, decoded.Usage.Output)
			}
			call := jumped.Calls[0]
			call.ID = "c00000000"
			prompt.Contents = append(prompt.Contents, conversation.Content{Role: conversation.Model, Parts: []conversation.Part{call}}, orderResult(call.ID, `"done"`))
			throughArguments, _, _ := strings.Cut(mustRender(t, e, prompt), "}\n</tool_call>")
			tokens, _ := e.currentPool().runtime.tokenize(t.Context(), throughArguments)
			// The last sampled token was never computed.
			if _, next := mustGenerate(t, e, engine.Request{Prompt: prompt}, 1); next.Usage.Cached < len(tokens)-1 {
				t.Errorf("%d of the %d tokens up to the end of %s were cached after its result", next.Usage.Cached, len(tokens), call.Args)
			}
			if _, cut := mustGenerate(t, e, request, 2); !cut.Truncated {
				t.Errorf("a limit of 2 tokens gives %+v", cut)
			}
		})
	}
}

func TestCallAfterText(t *testing.T) {
	e := startEngine(t, Config{ChatTemplate: "../../models/templates/smollm3.jinja"})
	p := e.currentPool()
	request := engine.Request{Prompt: engine.Prompt{Key: engine.Key{Session: "a"}, Contents: []conversation.Content{userText("Hi.")}}, Callable: []conversation.Tool{orderTool}}
	request.Temperature, request.MaxOutputTokens = new(0.0), new(60)
	for _, jumpsForward := range []bool{true, false} {
		l, err := p.acquireSlot(t.Context(), request.Prompt, fingerprintPrompt(request.Prompt), false, func() {})
		if err != nil {
			t.Fatal(err)
		}
		l.jumpsForward = jumpsForward
		done, err := l.generateCalls(t.Context(), request, "One moment.", conversation.Usage{}, func(output engine.Output) { t.Errorf("%q was emitted again", output) })
		l.release()
		if err != nil || done.Truncated || len(done.Calls) != 1 || string(rawjson.Compact(done.Calls[0].Args)) != `{"id":7}` {
			t.Errorf("with jumpsForward %t the calls are %s, with the error %v", jumpsForward, done.Calls, err)
		}
	}
}
