package behaviour

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/engine/llama"
	"hearth/internal/sessions"
	"hearth/internal/tools"
)

func formatQuestion(index int) string {
	return fmt.Sprintf("Question %d: what else is there to say about lighthouses?", index)
}

// runConversationBeyondContextSize runs a conversation, and checks each prompt and each compacted event.
func runConversationBeyondContextSize(t *testing.T, server *testServer, turnCount int, afterTurn func()) (compactionCount int) {
	droppedTurns := 0
	for index := range turnCount {
		previousCallCount := len(server.engine.listRequests())
		stream := server.startTurn("a", newTextObject(formatQuestion(index)))
		assertEqual(t, "status", stream.readToEnd().Status, "completed")
		for _, event := range stream.filterEvents("compacted") {
			droppedTurns, compactionCount = event.DroppedTurns, compactionCount+1
		}
		for _, request := range server.engine.listRequests()[previousCallCount:] {
			assertTrue(t, request.Instructions == "MARKER" && slices.Contains(listEntryTexts(request.Prompt), formatQuestion(index)), "turn %d: %+v", index, request.Prompt)
			assertTrue(t, sessions.ValidateContents("prompt", request.Contents) == nil, "turn %d: a call is separated from its result", index)
		}
		assertEqual(t, "the first message in the prompt", server.engine.lastRequest().Contents[0].Text(), formatQuestion(droppedTurns))
		afterTurn()
	}
	assertEqual(t, "the first message in history", server.formatHistory("a")[0], "USER "+formatQuestion(0))
	return compactionCount
}

func TestCompactionAtEveryContextSize(t *testing.T) {
	generateOutput := func(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
		if request.Contents[len(request.Contents)-1].IsMessage() {
			return newCallOutput("look", "{}"), nil
		}
		return enginetest.NewTextModel("It is tall.")(ctx, request, emit)
	}
	step := 2
	if usesDataDirectory || testing.Short() { // neither storage nor the race detector needs every size
		step = 32
	}
	for contextSize := 1200; contextSize <= 1328; contextSize += step { // more than one turn's length
		synctest.Test(t, func(t *testing.T) {
			lookTool := newServerTool(t, "look", false, newConstantHandler(`"a tall white tower"`))
			server := startServer(t, enginetest.New(contextSize, generateOutput), serverConfig{agent: agent.Config{Instructions: "MARKER", Tools: []*tools.Tool{lookTool}}})
			compactionCount := runConversationBeyondContextSize(t, server, 30, synctest.Wait)
			assertTrue(t, compactionCount >= 2 && compactionCount <= 7, "context size %d: %d compactions, expected 2 to 7", contextSize, compactionCount)
		})
	}
}

func TestRealModelCompaction(t *testing.T) {
	server := startRealModelServer(t, llama.Config{ContextSize: 256}, serverConfig{agent: agent.Config{Instructions: "MARKER"}})
	compactionCount := runConversationBeyondContextSize(t, server, 12, func() {})
	assertTrue(t, compactionCount >= 1 && compactionCount <= 4, "%d compactions", compactionCount)
}

func TestMessageLargerThanTheContextIsRejected(t *testing.T) {
	runOnBothEngines(t, serverConfig{}, func(t *testing.T, server *testServer) {
		server.completeTurn("a", "hi")
		historyBefore := server.formatHistory("a")
		for _, wordCount := range []int{5000, 200_000} {
			for _, route := range []string{"POST /sessions/a/turns", "POST /sessions/new/turns", "POST /single-turn"} {
				problem := server.assertAPIError(413, "context_overflow", route, newTextObject(strings.Repeat("word ", wordCount)))
				assertTrue(t, *problem.PromptTokens >= wordCount && *problem.ContextSize == server.fetchStatus().Model.ContextSize, "%+v", problem)
			}
		}
		server.assertAPIError(413, "context_overflow", "PUT /sessions/a", object{"instructions": strings.Repeat("word ", 5000)})
		assertEqual(t, "history", server.formatHistory("a"), historyBefore)
		assertEqual(t, "sessions", server.listSessionIDs(), []string{"a"})
		server.completeTurn("a", "still here")
	})
}

func TestSummarising(t *testing.T) {
	for _, summaryFails := range []bool{false, true} {
		var idleFlags []bool
		generateOutput := func(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
			if !strings.HasPrefix(request.Contents[len(request.Contents)-1].Text(), "Summarize") {
				return enginetest.NewTextModel("It is tall.")(ctx, request, emit)
			}
			idleFlags = append(idleFlags, request.Idle)
			if summaryFails {
				return engine.Done{}, errors.New("broken")
			}
			return enginetest.NewTextModel("GIST of ", request.Contents[0].Text()[:10])(ctx, request, emit)
		}
		synctest.Test(t, func(t *testing.T) {
			server := startServer(t, enginetest.New(512, generateOutput), serverConfig{agent: agent.Config{Summarize: true}})
			firstTurn := server.completeTurn("a", formatQuestion(0))
			for index := 1; server.fetchSession("a").DroppedTurns == 0; index++ {
				server.completeTurn("a", formatQuestion(index))
				synctest.Wait()
			}
			stream := server.startTurn("a", newTextObject("And now?"))
			assertEqual(t, "status", stream.readToEnd().Status, "completed")
			assertEqual(t, "summaries made in idle time", idleFlags, []bool{true})
			firstText := server.engine.lastRequest().Contents[0].Text()
			if droppedTurns := stream.filterEvents("compacted")[0].DroppedTurns; summaryFails {
				assertEqual(t, "the first message after compaction", firstText, formatQuestion(droppedTurns))
			} else {
				assertTrue(t, strings.HasSuffix(firstText, "GIST of Question 0"), "%q", firstText)
			}
			assertTrue(t, !strings.Contains(server.exportHistory("a"), "GIST"), "the summary entered history")

			server.doRequest(200, "POST /sessions/a/rewind", object{"turnId": firstTurn.TurnId})
			server.completeTurn("a", "anew")
			assertEqual(t, "the prompt after a rewind", listEntryTexts(server.engine.lastRequest().Prompt), []string{"anew"})
		})
	}
}

func TestUnderestimatedPromptIsRetriedWithLessHistory(t *testing.T) {
	generateOutput := func(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
		if engine.EstimateTokens(request.Prompt) > 200 {
			return engine.Done{}, apierror.New(apierror.ContextOverflow, "too long")
		}
		return enginetest.NewTextModel("It is tall.")(ctx, request, emit)
	}
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, enginetest.New(512, generateOutput), serverConfig{})
		for index := range 20 {
			server.completeTurn("a", formatQuestion(index))
		}
		assertTrue(t, server.fetchSession("a").DroppedTurns > 0, "nothing was dropped")
	})
}

func TestRealModelLongMessageIsClippedInTheMiddle(t *testing.T) {
	server := startRealModelServer(t, llama.Config{ContextSize: 256}, serverConfig{})
	server.completeTurn("a", "FIRST"+strings.Repeat(" the", 200)+" LAST")
	stream := server.startTurn("a", newTextObject("And the first line?"+strings.Repeat(" the", 30)))
	assertEqual(t, "status", stream.readToEnd().Status, "completed")
	firstText := server.engine.lastRequest().Contents[0].Text()
	assertTrue(t, strings.HasPrefix(firstText, "FIRST") && strings.HasSuffix(firstText, "LAST") && strings.Contains(firstText, "clipped"), "the prompt starts with %.40q", firstText)
	assertEqual(t, "warnings, compactions", []int{len(stream.filterEvents("warning")), len(stream.filterEvents("compacted"))}, []int{1, 0})
}

func TestAfterARewindThePromptHasAsManyTurnsAsFit(t *testing.T) {
	runScripted(t, enginetest.NewTextModel("ok"), serverConfig{}, func(t *testing.T, server *testServer) {
		var turnIDs []string
		for index := range 40 {
			turnIDs = append(turnIDs, server.completeTurn("a", formatQuestion(index)+strings.Repeat(" the", 260)).TurnId)
			synctest.Wait()
		}
		server.doRequest(200, "POST /sessions/a/rewind", object{"turnId": turnIDs[server.fetchSession("a").DroppedTurns+1]})
		server.completeTurn("a", "And now?")
		assertTrue(t, len(server.engine.lastRequest().Contents) > 2*8, "the prompt has %d entries", len(server.engine.lastRequest().Contents))
	})
}
