package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"hearth/api"
	"hearth/test/reliability/probe"
)

// turnRecord is a turn as its client saw it, and as history must hold it.
type turnRecord struct{ turnID, message, status, answer string }

// client is the only user of its ids, so it knows what each must hold.
type client struct {
	*probe.Client
	*report
	random          *rand.Rand
	markers         []string // by session index: a string that only that session's messages contain
	expectedHistory map[int][]turnRecord
	clientIndex     int
	sessionIndex    int // of the session that actions use
	messageCount    int
}

func generateMarkers(count int) []string {
	random, markers := rand.New(rand.NewPCG(*seed, 0)), make([]string, count)
	for i := range markers {
		markers[i] = strings.ToUpper(strconv.FormatUint(1<<37|random.Uint64N(1<<37), 36))
	}
	return markers
}

func newClient(index int, server *probe.Client, recorder *report, markers []string) *client {
	return &client{Client: server, report: recorder, random: rand.New(rand.NewPCG(*seed, uint64(index)+1)), markers: markers, expectedHistory: map[int][]turnRecord{}, clientIndex: index, sessionIndex: index}
}

func (c *client) formatSessionRoute(method, suffix string) string {
	return fmt.Sprintf("%s /sessions/s%d%s", method, c.sessionIndex, suffix)
}

func (c *client) randomDuration(maxDuration time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(maxDuration)))
}

func (c *client) runActions(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(c.randomDuration(2 * *meanPause)):
		}
		if c.random.IntN(4) == 0 {
			c.sessionIndex = c.clientIndex + *clientCount*c.random.IntN((*sessionCount-c.clientIndex-1) / *clientCount + 1)
		}
		selectedAction := c.selectAction()
		c.incrementCounter("action: " + selectedAction.name)
		if err := selectedAction.execute(c); err != nil {
			c.recordFailure(fmt.Errorf("%s on s%d: %w", selectedAction.name, c.sessionIndex, err))
			_ = c.deleteSession() // resets the session; the run has failed already
		}
	}
}

// message is a unique user message, with its expected answer if that is known.
type message struct{ text, answer string }

func (c *client) newMessage(isSlow bool) message {
	c.messageCount++
	tag := fmt.Sprintf("%s #%d", c.markers[c.sessionIndex], c.messageCount)
	switch {
	case *model != "":
		return message{text: fmt.Sprintf("Note %d: my code is %s. What is my code?", c.messageCount, c.markers[c.sessionIndex])}
	case isSlow:
		numbers := make([]string, 3+c.random.IntN(15))
		for i := range numbers {
			numbers[i] = strconv.Itoa(i + 1)
		}
		return message{fmt.Sprintf("count %d 40 %s", len(numbers), tag), strings.Join(numbers, " ")}
	}
	text := tag + strings.Repeat(" é界🧭", c.random.IntN(20))
	return message{"say " + text, text}
}

func (m message) requestBody() probe.Object {
	return probe.Object{"text": m.text, "options": probe.Object{"maxOutputTokens": 24}}
}

func (c *client) idempotencyHeader() []string {
	return []string{"Idempotency-Key", strconv.Itoa(c.messageCount)}
}

// openTurnStream starts a turn, and retries while the response is 503 overloaded.
func (c *client) openTurnStream(route string, body probe.Object, headers ...string) (*probe.Stream, error) {
	for {
		startTime := time.Now()
		stream, err := c.OpenStream(route, body, headers...)
		if err == nil {
			c.incrementCounter(acceptedCounter)
			c.recordLatency("request to turn_started", startTime)
		}
		if probe.ErrorCode(err) != "overloaded" {
			return stream, err
		}
		c.incrementCounter("rejections: 503 overloaded")
		time.Sleep(time.Second)
	}
}

func (c *client) postTurn(request message) (*probe.Stream, error) {
	return c.openTurnStream(c.formatSessionRoute("POST", "/turns"), request.requestBody(), c.idempotencyHeader()...)
}

func (c *client) runTurn(request message) error {
	stream, err := c.postTurn(request)
	if err != nil {
		return err
	}
	return c.finishAndVerifyTurn(stream, request, false)
}

// readAndCheckTurn reads a turn to its end and checks the answer.
func (c *client) readAndCheckTurn(stream *probe.Stream, request message, mayCancel bool) (turnRecord, error) {
	finishEvent, err := stream.ReadToEnd()
	if err != nil {
		return turnRecord{}, err
	}
	c.incrementCounter("turns read to the end: " + finishEvent.Status)
	record := turnRecord{stream.StartEvent.TurnID, request.text, finishEvent.Status, finishEvent.Text}
	switch cancelled := mayCancel && finishEvent.Status == "cancelled"; {
	case finishEvent.Status != "completed" && !cancelled:
		return record, fmt.Errorf("unexpected turn status: %s", finishEvent.Data)
	case *model != "":
		return record, c.checkMarkers(finishEvent.Text)
	case finishEvent.Text != request.answer && (!cancelled || !strings.HasPrefix(request.answer, finishEvent.Text)):
		return record, fmt.Errorf("%q was answered %q", request.text, finishEvent.Text)
	}
	return record, nil
}

// checkMarkers fails if answer contains another session's marker.
func (c *client) checkMarkers(answer string) error {
	for sessionIndex, marker := range c.markers {
		if strings.Contains(answer, marker) {
			if sessionIndex != c.sessionIndex {
				return fmt.Errorf("the answer %q contains the marker of s%d", answer, sessionIndex)
			}
			c.incrementCounter("answers with their own session's marker")
		}
	}
	return nil
}

// finishAndVerifyTurn finishes a session's turn and checks its history.
func (c *client) finishAndVerifyTurn(stream *probe.Stream, request message, mayCancel bool) error {
	record, err := c.readAndCheckTurn(stream, request, mayCancel)
	if err != nil {
		return err
	}
	if err := c.recordTurn(stream, record); err != nil {
		return err
	}
	return c.verifyHistory()
}

// recordTurn appends record to expectedHistory, which is reset if the turn created the session.
func (c *client) recordTurn(stream *probe.Stream, record turnRecord) error {
	if stream.StartEvent.SessionCreated {
		c.recordSessionLoss()
	} else if len(c.expectedHistory[c.sessionIndex]) == 0 {
		return errors.New("sessionCreated is false for a new or deleted session")
	}
	c.expectedHistory[c.sessionIndex] = append(c.expectedHistory[c.sessionIndex], record)
	return nil
}

func (c *client) recordSessionLoss() {
	if len(c.expectedHistory[c.sessionIndex]) > 0 {
		c.incrementCounter(evictedCounter)
	}
	delete(c.expectedHistory, c.sessionIndex)
}

// verifyHistory compares history with expectedHistory.
func (c *client) verifyHistory() error {
	session, err := probe.DoJSON[api.Session](c.Client, c.formatSessionRoute("GET", ""), nil)
	if problem, ok := errors.AsType[*probe.APIError](err); ok && problem.Code == "session_not_found" {
		if len(c.expectedHistory[c.sessionIndex]) > 0 && *problem.Reason != api.ProblemReasonEvicted {
			return fmt.Errorf("a session that was not deleted is not found, with reason %q", *problem.Reason)
		}
		c.recordSessionLoss()
		return nil
	}
	if err != nil {
		return err
	}
	var actualHistory []turnRecord
	for _, entry := range session.History {
		text := ""
		if len(entry.Parts) > 0 && entry.Parts[0].Text != nil {
			text = *entry.Parts[0].Text
		}
		if entry.Role == "USER" && text != "" {
			actualHistory = append(actualHistory, turnRecord{turnID: *entry.TurnId, message: text})
		} else if entry.Status != nil && len(actualHistory) > 0 {
			actualHistory[len(actualHistory)-1].status, actualHistory[len(actualHistory)-1].answer = string(*entry.Status), text
		}
	}
	c.incrementCounter("histories compared")
	if !slices.Equal(actualHistory, c.expectedHistory[c.sessionIndex]) {
		return fmt.Errorf("history = %q, expected %q", actualHistory, c.expectedHistory[c.sessionIndex])
	}
	return nil
}

// deleteSession removes the session by DELETE or by close.
func (c *client) deleteSession() error {
	route, operation := c.formatSessionRoute("DELETE", ""), "DELETE"
	if c.random.IntN(4) == 0 {
		route, operation = c.formatSessionRoute("POST", "/close"), "close"
	}
	delete(c.expectedHistory, c.sessionIndex)
	startTime := time.Now()
	if _, err := c.DoRequest(route, nil); err != nil {
		return err
	}
	c.recordLatency(operation, startTime)
	if data, err := c.DoRequest(c.formatSessionRoute("GET", ""), nil); probe.ErrorCode(err) != "session_not_found" {
		return errors.Join(fmt.Errorf("after %s the session is %q", operation, data), err)
	}
	return nil
}
