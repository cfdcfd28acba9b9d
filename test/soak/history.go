package main

import (
	"bytes"
	"fmt"
	"strings"

	"hearth/api"
	"hearth/test/reliability/probe"
)

// These actions rewrite a session's history, or check what the model sees of it.

// replaceTurn edits a random turn, after a rejected edit that must change nothing.
func (c *client) replaceTurn() error {
	turns := c.expectedHistory[c.sessionIndex]
	if len(turns) == 0 {
		return c.runPlainTurn()
	}
	index := c.random.IntN(len(turns))
	route := c.formatSessionRoute("POST", "/turns")
	_, err := c.DoRequest(route, probe.Object{"text": " ", "replaceTurnId": turns[index].turnID})
	if probe.ErrorCode(err) != "invalid_request" {
		return fmt.Errorf("expected invalid_request for an empty edit, got %w", err)
	}
	request := c.newMessage(true)
	body := request.requestBody()
	body["replaceTurnId"] = turns[index].turnID
	stream, err := c.openTurnStream(route, body, c.idempotencyHeader()...)
	if probe.ErrorCode(err) == "session_not_found" {
		return c.verifyHistory()
	}
	if err != nil {
		return err
	}
	mayCancel := c.random.IntN(3) == 0
	if mayCancel {
		if _, err := c.DoRequest(stream.FormatRoute("POST", "/cancel"), nil); err != nil {
			return err
		}
	}
	record, err := c.readAndCheckTurn(stream, request, mayCancel)
	if err != nil {
		return err
	}
	if record.status == "cancelled" && record.answer == "" {
		c.incrementCounter("replacements cancelled before output")
	} else {
		c.expectedHistory[c.sessionIndex] = append(turns[:index], record)
	}
	return c.verifyHistory()
}

// exportAndImport deletes the session and restores it from its export.
func (c *client) exportAndImport() error {
	document, err := c.DoRequest(c.formatSessionRoute("GET", "/export"), nil)
	if probe.ErrorCode(err) == "session_not_found" {
		return c.verifyHistory()
	}
	if err != nil {
		return err
	}
	turns := c.expectedHistory[c.sessionIndex]
	if err := c.deleteSession(); err != nil {
		return err
	}
	for range 2 { // the second import must change nothing
		if _, err := c.DoRequest(c.formatSessionRoute("PUT", ""), string(document)); err != nil {
			return err
		}
	}
	c.expectedHistory[c.sessionIndex] = turns
	if secondExport, err := c.DoRequest(c.formatSessionRoute("GET", "/export"), nil); err == nil && !bytes.Equal(secondExport, document) {
		return fmt.Errorf("the export was %s, and after its import is %s", document, secondExport)
	}
	return c.verifyHistory()
}

// cancelToolCall cancels a turn whose call the client may have run, so its outcome is unknown.
func (c *client) cancelToolCall() error {
	if err := c.runToolTurn(""); err != nil {
		return err
	}
	session, err := probe.DoJSON[api.Session](c.Client, c.formatSessionRoute("GET", ""), nil)
	if err != nil {
		return c.verifyHistory() // it may have been evicted
	}
	response := session.History[len(session.History)-2].Parts[0].FunctionResponse
	if response == nil || !bytes.Contains(response.Response, []byte(`"outcome_unknown"`)) {
		return fmt.Errorf("history records the cancelled call as %+v", response)
	}
	return nil
}

// checkPromptAfterRewind removes the latest turns, but never the first.
func (c *client) checkPromptAfterRewind() error {
	turns := c.expectedHistory[c.sessionIndex]
	if len(turns) < 2 {
		return c.runPlainTurn()
	}
	index := 1 + c.random.IntN(len(turns)-1)
	_, err := c.DoRequest(c.formatSessionRoute("POST", "/rewind"), probe.Object{"turnId": turns[index].turnID})
	if err != nil && probe.ErrorCode(err) != "session_not_found" {
		return err
	}
	c.expectedHistory[c.sessionIndex] = turns[:index]
	return c.checkPrompt()
}

// checkPromptAfterCompaction adds turns that together exceed a context of 4096 tokens.
func (c *client) checkPromptAfterCompaction() error {
	for range 5 {
		c.messageCount++
		request := message{fmt.Sprintf("count 1 0 #%d%s", c.messageCount, strings.Repeat(" word", 700)), "1"}
		if err := c.runTurn(request); err != nil {
			return err
		}
	}
	return c.checkPrompt()
}

// checkPrompt has the mock engine count the messages in its prompt. They must be
// those of the turns that were not dropped, which include the previous one.
func (c *client) checkPrompt() error {
	c.messageCount++
	request := message{text: fmt.Sprintf("Prompt #%d", c.messageCount)}
	stream, err := c.postTurn(request)
	if err != nil {
		return err
	}
	finishEvent, err := stream.ReadToEnd()
	if err != nil {
		return err
	}
	if err := c.recordTurn(stream, turnRecord{stream.StartEvent.TurnID, request.text, finishEvent.Status, finishEvent.Text}); err != nil {
		return err
	}
	var messageCount int
	if _, err := fmt.Sscanf(strings.TrimPrefix(finishEvent.Text, "You said: "+request.text), " (message %d)", &messageCount); err != nil {
		return fmt.Errorf("%q was answered %q", request.text, finishEvent.Text)
	}
	turns := c.expectedHistory[c.sessionIndex]
	if messageCount > len(turns) || messageCount < min(len(turns), 2) {
		return fmt.Errorf("the prompt had %d messages, and history has %d turns", messageCount, len(turns))
	}
	if messageCount < len(turns) {
		c.incrementCounter("prompts checked after compaction")
		const minCompactionBytes = 2048
		textBytes := 0
		for _, record := range turns[len(turns)-messageCount-1:] {
			textBytes += len(record.message) + len(record.answer) + 64
		}
		if textBytes < minCompactionBytes {
			return fmt.Errorf("the prompt had %d of %d turns, though one more would total only %d bytes", messageCount, len(turns), textBytes)
		}
	}
	return c.verifyHistory()
}
