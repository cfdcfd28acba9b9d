// Package endtoend runs the built binary on the real test model.
package endtoend

import (
	"os"
	"strings"
	"testing"

	"hearth/api"
	hearth "hearth/sdk/go"
	"hearth/test/binary"
	"hearth/test/testutil"
)

func TestConversationAndDeletion(t *testing.T) {
	ctx, tempDirectory := t.Context(), testutil.Must(os.MkdirTemp("", "e2e"))(t) // short enough for a socket's path
	t.Cleanup(func() { _ = os.RemoveAll(tempDirectory) })
	const instructions = "You are a helpful assistant."
	agentFile := t.TempDir() + "/agent.yaml"
	testutil.RequireNoError(t, os.WriteFile(agentFile, []byte("instructions: "+instructions+"\noptions: {temperature: 0, maxOutputTokens: 24}\n"), 0o600))
	server := testutil.Must(binary.Start(testutil.Must(binary.Build("./cmd/server"))(t), []string{"TMPDIR=" + tempDirectory},
		"--model", binary.TestModel(t), "--agent", agentFile, "--threads", "1"))(t)
	defer server.Stop()
	client := testutil.Must(hearth.New(server.URL, server.Token))(t)
	session := testutil.Must(client.GetOrCreateSession(ctx, "trip", hearth.SessionConfig{}))(t)

	var lastTurn api.TurnFinishedEvent
	messages := []string{"My cat is called Biscuit.", "She likes to sleep.", "What is my cat called?"}
	for _, message := range messages {
		lastTurn = testutil.Must(hearth.Final(session.Run(ctx, message)))(t)
	}
	if !strings.Contains(lastTurn.Text, "Biscuit") {
		t.Errorf("the third answer lacks the name from the first turn: %q", lastTurn.Text)
	}
	history := testutil.Must(session.Get(ctx))(t).History
	thirdRequest := api.GenerateRequest{Instructions: new(instructions), Contents: history[:5]}
	tokenCount := testutil.Must(hearth.Decode[api.TokenCount](client.REST.CountTokens(ctx, thirdRequest)))(t)
	if len(history) != 6 || lastTurn.Usage.PromptTokens != tokenCount.TotalTokens {
		t.Errorf("the third prompt had %d tokens; expected %d, those of both turns and its message", lastTurn.Usage.PromptTokens, tokenCount.TotalTokens)
	}

	testutil.RequireNoError(t, session.Delete(ctx))
	status := testutil.Must(hearth.Decode[api.Status](client.REST.GetStatus(ctx)))(t)
	if s := status.Sessions; s.Count != 0 || s.Bytes != 0 || status.Cache.WarmSessions != 0 {
		t.Errorf("/status after DELETE = %+v, expected no session", status)
	}
	if _, err := session.Get(ctx); hearth.ErrorCode(err) != "session_not_found" {
		t.Errorf("reading the deleted session: %v", err)
	}
	recreatedTurn := testutil.Must(hearth.Final(testutil.Must(client.GetOrCreateSession(ctx, "trip", hearth.SessionConfig{}))(t).Run(ctx, messages[0])))(t)
	if uncachedTokens := recreatedTurn.Usage.PromptTokens - recreatedTurn.Usage.CachedTokens; uncachedTokens < 10 {
		t.Errorf("the KV cache still held the first message: %+v", recreatedTurn.Usage)
	}

	server.Stop()
	if entries := testutil.Must(os.ReadDir(tempDirectory))(t); len(entries) > 0 {
		t.Errorf("entries remain in the temporary directory: %v", entries)
	}
}
