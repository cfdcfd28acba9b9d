package main

import (
	"context"
	"fmt"
	"time"

	"hearth/test/reliability/probe"
)

type action struct {
	name     string
	weight   int
	mockOnly bool
	execute  func(*client) error
}

var actions = []action{
	{"plain turn", 36, false, (*client).runPlainTurn},
	{"disconnect and rejoin", 12, false, (*client).disconnectAndRejoin},
	{"disconnect and retry", 8, false, (*client).disconnectAndRetry},
	{"cancel", 10, false, (*client).cancelTurn},
	{"delete during a turn", 5, false, (*client).deleteDuringTurn},
	{"delete", 3, false, (*client).deleteSession},
	{"stalled reader", 6, false, (*client).stallReader},
	{"single turn", 6, false, (*client).runSingleTurn},
	{"draft", 4, false, (*client).putDraft},
	{"client tool", 8, true, (*client).answerToolCall},
	{"cancel during a tool call", 4, true, (*client).cancelToolCall},
	{"replace", 8, false, (*client).replaceTurn},
	{"export and import", 4, false, (*client).exportAndImport},
	{"prompt after rewind", 3, true, (*client).checkPromptAfterRewind},
	{"prompt after compaction", 1, true, (*client).checkPromptAfterCompaction},
	{"queue overflow", 2, true, (*client).overflowQueue},
}

func (c *client) selectAction() action {
	for {
		const maxWeight = 36
		if candidate := actions[c.random.IntN(len(actions))]; c.random.IntN(maxWeight) < candidate.weight && (!candidate.mockOnly || *model == "") {
			return candidate
		}
	}
}

// withRunningTurn starts a slow turn, and calls operation at a random time during it.
func (c *client) withRunningTurn(operation func(*probe.Stream, message) error) error {
	request := c.newMessage(true)
	stream, err := c.postTurn(request)
	if err != nil {
		return err
	}
	defer stream.Close()
	if c.random.IntN(3) > 0 {
		if event, err := stream.ReadUntil("text_message"); err != nil && event.Type != "turn_finished" { // a real model may produce no text
			return err
		}
	}
	time.Sleep(c.randomDuration(200 * time.Millisecond))
	return operation(stream, request)
}

func (c *client) runPlainTurn() error {
	return c.runTurn(c.newMessage(false))
}

func (c *client) disconnectAndRejoin() error {
	return c.withRunningTurn(func(stream *probe.Stream, request message) error {
		stream.Close()
		time.Sleep(c.randomDuration(300 * time.Millisecond))
		if err := stream.Rejoin(c.Client); err != nil {
			return err
		}
		return c.finishAndVerifyTurn(stream, request, false)
	})
}

// disconnectAndRetry cancels a request without knowing whether it arrived, and sends it again.
func (c *client) disconnectAndRetry() error {
	request := c.newMessage(true)
	ctx, cancel := context.WithTimeout(context.Background(), c.randomDuration(5*time.Millisecond))
	defer cancel()
	if response, err := c.SendRequest(ctx, c.formatSessionRoute("POST", "/turns"), request.requestBody(), c.idempotencyHeader()...); err == nil {
		_ = response.Body.Close() // unread
	}
	return c.runTurn(request)
}

func (c *client) cancelTurn() error {
	return c.withRunningTurn(func(stream *probe.Stream, request message) error {
		startTime := time.Now()
		if _, err := c.DoRequest(stream.FormatRoute("POST", "/cancel"), nil); err != nil {
			return err
		}
		c.recordLatency("cancel", startTime)
		return c.finishAndVerifyTurn(stream, request, true)
	})
}

func (c *client) deleteDuringTurn() error {
	return c.withRunningTurn(func(stream *probe.Stream, request message) error {
		if err := c.deleteSession(); err != nil {
			return err
		}
		_, err := c.readAndCheckTurn(stream, request, true)
		return err
	})
}

// stallReader leaves a stream unread for up to 10 s, while a second reader reads all of it.
func (c *client) stallReader() error {
	return c.withRunningTurn(func(stream *probe.Stream, request message) error {
		secondStream, err := c.OpenStream(stream.FormatRoute("GET", "/events"), nil)
		if err == nil {
			_, err = secondStream.ReadToEnd()
		}
		if err != nil {
			return err
		}
		time.Sleep(c.randomDuration(10 * time.Second))
		if err := c.finishAndVerifyTurn(stream, request, false); err != nil || stream.Text == secondStream.Text {
			return err
		}
		return fmt.Errorf("one reader got %q and the other %q", stream.Text, secondStream.Text)
	})
}

func (c *client) runSingleTurn() error {
	request := c.newMessage(true)
	stream, err := c.openTurnStream("POST /single-turn", request.requestBody())
	if err != nil {
		return err
	}
	defer stream.Close()
	if c.random.IntN(2) == 0 {
		_, err = c.readAndCheckTurn(stream, request, false)
	}
	return err
}

func (c *client) putDraft() error {
	if _, err := c.DoRequest(c.formatSessionRoute("PUT", "/draft"), probe.Object{"text": "What is my"}); err != nil && probe.ErrorCode(err) != "session_not_found" {
		return err
	}
	return c.verifyHistory()
}

var clientTools = []probe.Object{{"name": "look", "parameters": probe.Object{"type": "object"}}}

// runToolTurn runs a turn that calls a client tool. It posts result, or cancels the turn if result is empty.
func (c *client) runToolTurn(result string) error {
	c.messageCount++
	request := message{text: fmt.Sprintf(`call look {"n":%d}`, c.messageCount)}
	stream, err := c.openTurnStream(c.formatSessionRoute("POST", "/turns"), probe.Object{"text": request.text, "tools": clientTools})
	if err != nil {
		return err
	}
	defer stream.Close()
	callEvent, err := stream.ReadUntil("function_call")
	if err != nil {
		return err
	}
	if result == "" {
		_, err = c.DoRequest(stream.FormatRoute("POST", "/cancel"), nil)
	} else {
		request.answer = "Result: " + result
		_, err = c.DoRequest(stream.FormatRoute("POST", "/tool-results"), probe.Object{"results": []probe.Object{{"callId": callEvent.CallID, "response": result}}})
	}
	if err != nil {
		return err
	}
	return c.finishAndVerifyTurn(stream, request, result == "")
}

func (c *client) answerToolCall() error { return c.runToolTurn(c.newMessage(false).answer) }

// overflowQueue posts more turns than the queue's capacity. History must hold those that were
// accepted, in order, and no other.
func (c *client) overflowQueue() error {
	var streams []*probe.Stream
	var messages []message
	for i := range 11 {
		request := c.newMessage(i == 0)
		stream, err := c.postTurn(request)
		if probe.ErrorCode(err) == "queue_full" {
			c.incrementCounter("rejections: 429 queue_full")
			continue
		}
		if err != nil {
			return err
		}
		defer stream.Close()
		streams, messages = append(streams, stream), append(messages, request)
	}
	for i, stream := range streams {
		record, err := c.readAndCheckTurn(stream, messages[i], false)
		if err == nil {
			err = c.recordTurn(stream, record)
		}
		if err != nil {
			return err
		}
	}
	return c.verifyHistory()
}
