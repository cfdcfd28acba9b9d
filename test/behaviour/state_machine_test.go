package behaviour

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"hearth/internal/agent"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/sessions"
	"hearth/internal/tools"
)

// This test runs random sequences of requests against a reference model of the
// server's state, and compares the two after every step.

const modelContextSize = 500

// getModelMaxSessions leaves no room for one of the four ids, unless eviction loses nothing.
func getModelMaxSessions() int {
	if usesDataDirectory {
		return 4
	}
	return 3
}

// turnKind is what a turn does until release is closed and it completes.
type turnKind int

const (
	streamsText    turnKind = iota // it has sent its message as text
	hasNoOutput                    // it has sent nothing
	callsTool                      // its call runs, and has an unknown outcome if cancelled
	callsQuickTool                 // its call runs, and returns its result even if cancelled
)

// modelTurn is the expected state of a turn. If it completes, its answer is its message and "!".
type modelTurn struct {
	id, session, message string
	kind                 turnKind
	status               string // "" until it has ended
	started              bool
	replaces             *modelTurn // until the replacement is committed
	historyIndex         int        // the length of history when it was recorded; -1 before
	body                 object
	stream               *eventStream // nil while disconnected
	cursor, text         string       // what the client has read

	release         chan struct{}
	expectedHistory []*modelTurn   // what precedes it in its prompt, if all fits
	prompt          *engine.Prompt // of its first model call, until that is checked
}

func (t *modelTurn) expectedAnswer() string {
	switch {
	case t.status == "completed":
		return t.message + "!"
	case t.started && t.kind == streamsText:
		return t.message
	}
	return ""
}

var unknownOutcome = tools.NewOutcomeUnknownResult("Cancelled.")

// formatEntries returns the result of formatHistory for an ended turn.
func (t *modelTurn) formatEntries() []string {
	lines := []string{"USER " + t.message}
	if t.started && t.kind >= callsTool {
		result := `"done"`
		if t.status == "cancelled" && t.kind == callsTool {
			result = string(unknownOutcome.Body)
		}
		lines = append(lines, fmt.Sprintf(`MODEL refund({"for":%q})`, t.message), "USER refund="+result)
	}
	return append(lines, strings.TrimSpace("MODEL/"+t.status+" "+t.expectedAnswer()))
}

type modelSession struct{ history, queue []*modelTurn }

type stateMachine struct {
	*testServer
	rapidT         *rapid.T
	sessions       map[string]*modelSession
	lruOrder       []string // least recently used first
	turns          []*modelTurn
	removalReasons map[*modelTurn]string // for each turn whose events were removed
	turnsByMessage map[string]*modelTurn
}

func TestRandomRequestSequencesMatchTheModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		assertTrue(t, flag.Set("rapid.seed", "20270104") == nil && flag.Set("rapid.steps", "60") == nil, "no rapid flags")
	}
	if usesDataDirectory {
		assertTrue(t, flag.Set("rapid.checks", "25") == nil, "no rapid flags")
	}
	rapid.Check(t, func(rt *rapid.T) {
		rapid.SyncTest(rt, func(rt *rapid.T) {
			machine := &stateMachine{rapidT: rt, sessions: map[string]*modelSession{}, removalReasons: map[*modelTurn]string{}, turnsByMessage: map[string]*modelTurn{}}
			machine.testServer = startServer(rt, enginetest.New(modelContextSize, machine.generateOutput), serverConfig{
				agent:    agent.Config{Instructions: "MARKER", Tools: []*tools.Tool{newServerTool(t, "refund", false, machine.runRefund)}},
				sessions: sessions.Config{MaxSessions: getModelMaxSessions()},
			})
			rt.Repeat(map[string]func(*rapid.T){
				"turn": machine.postNewTurn, "another turn": machine.postNewTurn, "finish": machine.completeRandomTurn, "finish again": machine.completeRandomTurn, "retry": machine.retryTurn,
				"disconnect": machine.disconnectStream, "rejoin": machine.rejoinStream, "cancel": machine.cancelTurn, "fork": machine.forkSession, "rewind": machine.rewindSession,
				"remove": machine.deleteSessions, "evict": machine.putSession, "replace": machine.replaceTurn, "export and import": machine.exportAndImport,
				"fill the context": machine.fillContext, "": machine.compareState,
			})
		})
	})
}

func (m *stateMachine) generateOutput(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
	messages := listMessages(request.Prompt)
	turn := m.turnsByMessage[messages[len(messages)-1]]
	if request.Contents[len(request.Contents)-1].IsMessage() {
		turn.prompt = &request.Prompt
		if turn.kind >= callsTool {
			return newCallOutput("refund", fmt.Sprintf(`{"for":%q}`, turn.message)), nil
		}
	}
	remainder := turn.message + "!"
	if turn.kind == streamsText {
		emit(engine.Text(turn.message))
		remainder = "!"
	}
	select {
	case <-turn.release:
		emit(engine.Text(remainder))
	case <-ctx.Done():
	}
	return engine.Done{}, nil
}

func (m *stateMachine) runRefund(ctx context.Context, args json.RawMessage) tools.Result {
	turn := m.turnsByMessage[decodeJSON[map[string]string](m.testServer, args)["for"]]
	select {
	case <-turn.release:
	case <-ctx.Done():
		if turn.kind == callsTool {
			return unknownOutcome
		}
	}
	return tools.Result{Body: []byte(`"done"`)}
}

// listMessages returns the user's messages in a prompt.
func listMessages(prompt engine.Prompt) (messages []string) {
	for _, entry := range prompt.Contents {
		if entry.IsMessage() {
			messages = append(messages, entry.Text())
		}
	}
	return messages
}

func listTurnMessages(turns []*modelTurn) (messages []string) {
	for _, turn := range turns {
		messages = append(messages, turn.message)
	}
	return messages
}

func (m *stateMachine) drawSessionID() string {
	return rapid.SampledFrom([]string{"a", "a", "a", "b", "c", "d"}).Draw(m.rapidT, "id")
}

func (m *stateMachine) drawTurn(isEligible func(*modelTurn) bool) *modelTurn {
	candidates := slices.DeleteFunc(slices.Clone(m.turns), func(turn *modelTurn) bool { return !isEligible(turn) })
	if len(candidates) == 0 {
		m.rapidT.Skip()
	}
	return candidates[rapid.IntRange(0, len(candidates)-1).Draw(m.rapidT, "turn")]
}

func (m *stateMachine) markRecentlyUsed(id string) {
	m.lruOrder = append(slices.DeleteFunc(m.lruOrder, func(other string) bool { return other == id }), id)
}

// createSession evicts as the Manager should, and reports whether capacity was available.
func (m *stateMachine) createSession(id, protectedID string) bool {
	if len(m.sessions) == getModelMaxSessions() {
		i := slices.IndexFunc(m.lruOrder, func(id string) bool { return len(m.sessions[id].queue) == 0 && id != protectedID })
		if i < 0 {
			return false
		}
		m.purgeSession(m.lruOrder[i])
	}
	m.sessions[id] = &modelSession{}
	m.markRecentlyUsed(id)
	return true
}

func (m *stateMachine) purgeSession(id string) {
	for _, turn := range m.turns {
		if turn.session == id {
			m.removalReasons[turn] = "purged"
			if turn.status == "" {
				turn.status = "cancelled"
			}
		}
	}
	delete(m.sessions, id)
	m.lruOrder = slices.DeleteFunc(m.lruOrder, func(other string) bool { return other == id })
}

func (m *stateMachine) advanceQueue(id string) {
	session := m.sessions[id]
	for len(session.queue) > 0 && session.queue[0].status != "" {
		turn := session.queue[0]
		turn.historyIndex, session.queue = len(session.history), session.queue[1:]
		if turn.replaces == nil {
			session.history = append(session.history, turn)
		}
		m.markRecentlyUsed(id)
	}
	if len(session.queue) == 0 || session.queue[0].started {
		return
	}
	turn := session.queue[0]
	turn.started, turn.expectedHistory = true, session.history
	if turn.replaces != nil {
		turn.expectedHistory = session.history[:slices.Index(session.history, turn.replaces)]
	}
	if turn.kind != hasNoOutput {
		m.commitReplacement(turn)
	}
}

func (m *stateMachine) commitReplacement(turn *modelTurn) {
	if turn.replaces != nil {
		m.truncateHistory(turn.session, len(turn.expectedHistory))
		turn.replaces = nil
	}
}

func (m *stateMachine) truncateHistory(id string, length int) {
	for _, turn := range m.turns {
		if turn.session == id && turn.historyIndex >= length {
			m.removalReasons[turn] = "truncated"
		}
	}
	session := m.sessions[id]
	session.history = slices.Clone(session.history[:length])
	m.markRecentlyUsed(id)
}

func (m *stateMachine) drawIfBusy() string {
	return rapid.SampledFrom([]string{"queue", "queue", "reject", "interrupt"}).Draw(m.rapidT, "ifBusy")
}

func (m *stateMachine) postNewTurn(*rapid.T) { m.postTurn(m.drawSessionID(), m.drawIfBusy(), nil) }

func (m *stateMachine) replaceTurn(*rapid.T) {
	id := m.drawSessionID()
	session := m.sessions[id]
	if session == nil || len(session.history) == 0 {
		m.rapidT.Skip()
	}
	m.postTurn(id, m.drawIfBusy(), session.history[rapid.IntRange(0, len(session.history)-1).Draw(m.rapidT, "index")])
}

// fillContext completes enough turns in one session to cause compaction.
func (m *stateMachine) fillContext(*rapid.T) {
	for range 8 {
		m.postTurn("a", "interrupt", nil)
		if m.sessions["a"] == nil {
			return
		}
		synctest.Wait()
		m.completeTurn(m.sessions["a"].queue[0])
		synctest.Wait()
	}
}

func (m *stateMachine) postTurn(id, ifBusy string, replaces *modelTurn) {
	turn := &modelTurn{
		session: id, message: fmt.Sprintf("[%d %s]", len(m.turns), strings.Repeat("x", 60)), replaces: replaces, historyIndex: -1,
		kind: turnKind(rapid.IntRange(0, int(callsQuickTool)).Draw(m.rapidT, "kind")), release: make(chan struct{}),
	}
	route, body := "POST /sessions/"+id+"/turns", object{"text": turn.message, "ifBusy": ifBusy}
	if replaces != nil {
		body["replaceTurnId"] = replaces.id
	}
	isNewSession := m.sessions[id] == nil
	if isNewSession && !m.createSession(id, "") {
		m.assertAPIError(503, "overloaded", route, body)
		return
	}
	session := m.sessions[id]
	unfinishedTurns := slices.DeleteFunc(slices.Clone(session.queue), func(turn *modelTurn) bool { return turn.status != "" })
	switch {
	case len(unfinishedTurns) > 0 && (ifBusy == "reject" || ifBusy == "queue" && replaces != nil):
		m.assertAPIError(409, "session_busy", route, body)
		return
	case len(unfinishedTurns) > sessions.MaxQueuedTurns && ifBusy == "queue":
		m.assertAPIError(429, "queue_full", route, body)
		return
	case ifBusy == "interrupt":
		for _, earlierTurn := range unfinishedTurns {
			earlierTurn.status = "cancelled"
		}
	}
	m.turnsByMessage[turn.message] = turn
	turn.stream = m.startTurn(id, body, "Idempotency-Key", turn.message)
	turn.id = turn.stream.events[0].TurnID
	assertEqual(m.rapidT, "sessionCreated", turn.stream.events[0].SessionCreated, isNewSession)
	turn.body = body
	m.turns, session.queue = append(m.turns, turn), append(session.queue, turn)
	m.markRecentlyUsed(id)
	m.advanceQueue(id)
}

func (m *stateMachine) completeRandomTurn(*rapid.T) {
	m.completeTurn(m.drawTurn(func(turn *modelTurn) bool { return turn.started && turn.status == "" }))
}

func (m *stateMachine) completeTurn(turn *modelTurn) {
	close(turn.release)
	m.commitReplacement(turn)
	turn.status = "completed"
	m.advanceQueue(turn.session)
}

func (m *stateMachine) cancelTurn(*rapid.T) {
	turn := m.drawTurn(func(turn *modelTurn) bool { return m.removalReasons[turn] == "" })
	m.doRequest(200, "POST "+formatTurnPath(turn.session, turn.id)+"/cancel", nil)
	if turn.status == "" {
		turn.status = "cancelled"
		m.advanceQueue(turn.session)
	}
}

func (m *stateMachine) retryTurn(*rapid.T) {
	turn := m.drawTurn(func(*modelTurn) bool { return true })
	if m.removalReasons[turn] != "" {
		m.assertAPIError(410, "events_gone", "POST /sessions/"+turn.session+"/turns", turn.body, "Idempotency-Key", turn.message)
		return
	}
	stream := m.startTurn(turn.session, turn.body, "Idempotency-Key", turn.message)
	assertEqual(m.rapidT, "the retry's turn", stream.events[0].TurnID, turn.id)
	stream.closeConnection()
}

func (m *stateMachine) disconnectStream(*rapid.T) {
	turn := m.drawTurn(func(turn *modelTurn) bool { return turn.stream != nil })
	if turn.started && turn.kind == streamsText && turn.text+turn.stream.text == "" && rapid.Bool().Draw(m.rapidT, "read first") {
		turn.stream.readUntil("text_message")
	}
	if len(turn.stream.events) > 0 {
		turn.cursor, turn.text = turn.stream.lastEventID(), turn.text+turn.stream.text
	}
	turn.stream.closeConnection()
	turn.stream = nil
}

func (m *stateMachine) rejoinStream(*rapid.T) {
	turn := m.drawTurn(func(turn *modelTurn) bool { return turn.stream == nil && turn.cursor != "" })
	if route := "GET " + formatTurnPath(turn.session, turn.id) + "/events"; m.removalReasons[turn] != "" {
		m.assertAPIError(410, "events_gone", route, nil, "Last-Event-ID", turn.cursor)
	} else {
		turn.stream = m.openStream(route, nil, "Last-Event-ID", turn.cursor)
	}
}

// drawIdleSession draws a session that may be forked or rewound, or asserts the API error.
func (m *stateMachine) drawIdleSession(routeSuffix string, body object) (id string, session *modelSession) {
	id = m.drawSessionID()
	switch session = m.sessions[id]; {
	case session == nil:
		m.assertAPIError(404, "session_not_found", "POST /sessions/"+id+routeSuffix, body)
	case len(session.queue) > 0:
		m.assertAPIError(409, "session_busy", "POST /sessions/"+id+routeSuffix, body)
		session = nil
	}
	return id, session
}

func (m *stateMachine) forkSession(*rapid.T) {
	newID := m.drawSessionID()
	body := object{"newId": newID}
	id, session := m.drawIdleSession("/fork", body)
	switch route := "POST /sessions/" + id + "/fork"; {
	case session == nil:
	case m.sessions[newID] != nil:
		m.assertAPIError(409, "session_exists", route, body)
	case !m.createSession(newID, id):
		m.assertAPIError(503, "overloaded", route, body)
	default:
		m.doRequest(201, route, body)
		m.sessions[newID].history = slices.Clone(session.history)
	}
}

func (m *stateMachine) rewindSession(*rapid.T) {
	id, session := m.drawIdleSession("/rewind", object{"turnId": "any"})
	if session == nil || len(session.history) == 0 {
		return
	}
	index := rapid.IntRange(0, len(session.history)-1).Draw(m.rapidT, "at")
	m.doRequest(200, "POST /sessions/"+id+"/rewind", object{"turnId": session.history[index].id})
	m.truncateHistory(id, index)
}

// exportAndImport imports an idle session's export under any id, its own included.
func (m *stateMachine) exportAndImport(*rapid.T) {
	sourceID, id := m.drawSessionID(), m.drawSessionID()
	source := m.sessions[sourceID]
	if source == nil || len(source.history) == 0 || len(source.queue) > 0 {
		m.rapidT.Skip()
	}
	suffix := rapid.SampledFrom([]string{"", "/export"}).Draw(m.rapidT, "suffix")
	route, document := "PUT /sessions/"+id, string(m.doRequest(200, "GET /sessions/"+sourceID+suffix, nil))
	switch session, length := m.sessions[id], len(source.history); {
	case session != nil && len(session.history) >= length && slices.Equal(session.history[:length], source.history):
		m.doRequest(200, route, document)
		m.markRecentlyUsed(id)
	case session != nil:
		m.assertAPIError(409, "session_exists", route, document)
	case !m.createSession(id, ""):
		m.assertAPIError(503, "overloaded", route, document)
	default:
		m.doRequest(201, route, document)
		m.sessions[id].history = slices.Clone(source.history)
	}
}

func (m *stateMachine) deleteSessions(*rapid.T) {
	ids := []string{m.drawSessionID()}
	switch rapid.IntRange(0, 9).Draw(m.rapidT, "how") {
	case 0:
		ids = slices.Clone(m.lruOrder)
		m.doRequest(204, "DELETE /sessions", nil)
	case 1, 2:
		m.doRequest(204, "DELETE /sessions/"+ids[0], nil)
	case 3, 4:
		m.doRequest(202, "POST /sessions/"+ids[0]+"/close", nil)
		m.purgeSession(ids[0])
		return
	default:
		m.rapidT.Skip() // so that sessions live long enough to fill their contexts
	}
	for _, id := range ids {
		m.purgeSession(id)
		for key := range m.scriptedEngine().CachedPrompts() { // without waiting: DELETE must have evicted them
			assertTrue(m.rapidT, key.Session != id, "the KV cache outlived the DELETE of %s", id)
		}
	}
}

func (m *stateMachine) putSession(*rapid.T) {
	if id := m.drawSessionID(); m.sessions[id] != nil {
		m.doRequest(200, "PUT /sessions/"+id, nil)
		m.markRecentlyUsed(id)
	} else if m.createSession(id, "") {
		m.doRequest(201, "PUT /sessions/"+id, nil)
	} else {
		m.assertAPIError(503, "overloaded", "PUT /sessions/"+id, nil)
	}
}

func (m *stateMachine) compareState(*rapid.T) {
	time.Sleep(time.Millisecond)
	synctest.Wait()
	expectedOrder := append([]string{}, m.lruOrder...)
	slices.Reverse(expectedOrder)
	assertEqual(m.rapidT, "sessions", m.listSessionIDs(), expectedOrder)
	runningCount := 0
	for _, id := range slices.Sorted(maps.Keys(m.sessions)) {
		session, expected := m.sessions[id], []string{}
		for _, turn := range session.history {
			expected = append(expected, turn.formatEntries()...)
		}
		if len(session.queue) > 0 {
			expected = append(expected, "USER "+session.queue[0].message)
			if session.queue[0].kind < callsTool {
				runningCount++
			}
		}
		assertEqual(m.rapidT, "the history of "+id, m.formatHistory(id), expected)
	}
	synctest.Wait()
	assertEqual(m.rapidT, "model calls", m.scriptedEngine().ActiveKeyCount(), runningCount)
	if len(m.sessions) == 0 {
		assertEqual(m.rapidT, "bytes", m.fetchStatus().Sessions.Bytes, 0)
	}

	m.compareCache()
	m.comparePrompts()
	for _, turn := range m.turns {
		if turn.stream != nil && turn.status != "" {
			finishEvent := turn.stream.readToEnd()
			assertEqual(m.rapidT, "outcome, text, deltas", []string{finishEvent.Status, finishEvent.Text, turn.text + turn.stream.text}, []string{turn.status, turn.expectedAnswer(), turn.expectedAnswer()})
			turn.stream, turn.cursor = nil, ""
		}
	}
}

// compareCache checks that the engine holds the latest turns of each session, and nothing that was removed.
func (m *stateMachine) compareCache() {
	for key, prompt := range m.scriptedEngine().CachedPrompts() {
		session := m.sessions[key.Session]
		assertTrue(m.rapidT, session != nil && prompt.Instructions == "MARKER", "the KV cache of %v", key)
		cachedMessages, historyMessages := listMessages(prompt), listTurnMessages(slices.Concat(session.history, session.queue))
		for _, message := range cachedMessages {
			assertTrue(m.rapidT, slices.Contains(historyMessages, message), "%s has %q cached, and %q in history", key.Session, cachedMessages, historyMessages)
		}
		if len(session.queue) == 0 {
			droppedCount := m.fetchSession(key.Session).DroppedTurns
			assertTrue(m.rapidT, slices.Equal(cachedMessages, historyMessages[droppedCount:]), "%s has %q cached, with %d of %q dropped", key.Session, cachedMessages, droppedCount, historyMessages)
		}
	}
}

// comparePrompts checks that each model call received the latest turns, and that compaction left 3/8 of the context filled.
func (m *stateMachine) comparePrompts() {
	const maxTurnTokens = 110
	for _, turn := range m.turns {
		if turn.prompt == nil {
			continue
		}
		promptMessages, expectedMessages := listMessages(*turn.prompt), append(listTurnMessages(turn.expectedHistory), turn.message)
		droppedCount := len(expectedMessages) - len(promptMessages)
		assertTrue(m.rapidT, droppedCount >= 0 && slices.Equal(promptMessages, expectedMessages[droppedCount:]), "the prompt has %q, and history %q", promptMessages, expectedMessages)
		assertTrue(m.rapidT, len(promptMessages) >= min(len(expectedMessages), 2), "the prompt of %q lacks the previous turn", turn.message)
		tokens := engine.EstimateTokens(*turn.prompt)
		assertTrue(m.rapidT, droppedCount == 0 || tokens+maxTurnTokens > modelContextSize*3/8, "%d turns were dropped from a prompt of %d tokens", droppedCount, tokens)
		turn.prompt = nil
	}
}
