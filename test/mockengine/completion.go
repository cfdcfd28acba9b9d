package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const chunkRunes = 4

type object = map[string]any

type message struct{ Role, Content string }

// completion is what one model call streams.
type completion struct {
	deltas       []object
	delay        time.Duration // before each delta
	finishReason string        // empty aborts the connection
}

func selectCompletion(messages []message) completion {
	lastMessage := messages[len(messages)-1]
	if lastMessage.Role == "tool" {
		return newTextCompletion("Result: " + lastMessage.Content)
	}
	command, argument, _ := strings.Cut(lastMessage.Content, " ")
	switch {
	case command == "say":
		return newTextCompletion(argument)
	case command == "call" && argument != "":
		name, args, _ := strings.Cut(argument, " ")
		return newCallCompletion(name, args)
	case lastMessage.Content == "fail":
		return completion{deltas: newTextCompletion("Oh").deltas}
	case command == "count":
		var count, delayMilliseconds int
		if _, err := fmt.Sscanf(argument, "%d %d", &count, &delayMilliseconds); err == nil {
			return newCountCompletion(count, time.Duration(delayMilliseconds)*time.Millisecond)
		}
	}
	userMessageCount := 0
	for _, entry := range messages {
		if entry.Role == "user" {
			userMessageCount++
		}
	}
	return newTextCompletion(fmt.Sprintf("You said: %s (message %d)", lastMessage.Content, userMessageCount))
}

func newTextCompletion(text string) completion {
	result := completion{finishReason: "stop"}
	for chunk := range slices.Chunk([]rune(text), chunkRunes) {
		result.deltas = append(result.deltas, object{"content": string(chunk)})
	}
	return result
}

func newCountCompletion(count int, delay time.Duration) completion {
	result := completion{delay: delay, finishReason: "stop"}
	for i, separator := 1, ""; i <= count; i, separator = i+1, " " {
		result.deltas = append(result.deltas, object{"content": separator + strconv.Itoa(i)})
	}
	return result
}

// newCallCompletion sends the name first and the arguments in chunks, as real servers do.
func newCallCompletion(name, args string) completion {
	result := completion{finishReason: "tool_calls", deltas: []object{{"tool_calls": []object{{
		"index": 0, "id": "call_" + rand.Text(), "type": "function",
		"function": object{"name": name, "arguments": ""},
	}}}}}
	for chunk := range slices.Chunk([]rune(args), chunkRunes) {
		result.deltas = append(result.deltas, object{"tool_calls": []object{{
			"index": 0, "function": object{"arguments": string(chunk)},
		}}})
	}
	return result
}

func handleCompletion(w http.ResponseWriter, r *http.Request) {
	var body struct{ Messages []message }
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil || len(body.Messages) == 0 {
		http.Error(w, `{"error":{"message":"expected JSON with messages whose content is a string"}}`, http.StatusBadRequest)
		return
	}
	result := selectCompletion(body.Messages)

	w.Header().Set("Content-Type", "text/event-stream")
	writeChunk(w, newChoice(object{"role": "assistant"}, nil))
	for _, delta := range result.deltas {
		if result.delay > 0 {
			select {
			case <-time.After(result.delay):
			case <-r.Context().Done():
				return
			}
		}
		writeChunk(w, newChoice(delta, nil))
	}
	if result.finishReason == "" {
		panic(http.ErrAbortHandler)
	}
	writeChunk(w, newChoice(object{}, result.finishReason))

	promptTokens := 0 // a token for each word and one for each message
	for _, entry := range body.Messages {
		promptTokens += len(strings.Fields(entry.Content)) + 1
	}
	writeChunk(w, object{"choices": []object{}, "usage": object{
		"prompt_tokens": promptTokens, "completion_tokens": len(result.deltas), "total_tokens": promptTokens + len(result.deltas),
	}})
	writeEvent(w, []byte("[DONE]"))
}

func newChoice(delta object, finishReason any) object {
	return object{"choices": []object{{"index": 0, "delta": delta, "finish_reason": finishReason}}}
}

func writeChunk(w http.ResponseWriter, fields object) {
	fields["object"] = "chat.completion.chunk"
	data, _ := json.Marshal(fields) // it holds only strings and integers
	writeEvent(w, data)
}

// writeEvent writes one event. It ends the handler if the client has disconnected.
func writeEvent(w http.ResponseWriter, data []byte) {
	if _, err := fmt.Fprintf(w, "data: %s\n\n", data); err != nil || http.NewResponseController(w).Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}
