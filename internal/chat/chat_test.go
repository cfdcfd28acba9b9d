package chat_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hearth/internal/chat"
	hearth "hearth/sdk/go"
	"hearth/test/binary"
	"hearth/test/testutil"
)

// outputWatcher calls onMatch once, when the output first contains pattern.
type outputWatcher struct {
	text    strings.Builder
	pattern string
	onMatch func()
}

func (w *outputWatcher) Write(p []byte) (int, error) {
	w.text.Write(p)
	if w.onMatch != nil && strings.Contains(w.text.String(), w.pattern) {
		w.onMatch()
		w.onMatch = nil
	}
	return len(p), nil
}

func assertInOrder(t *testing.T, output string, substrings ...string) {
	t.Helper()
	rest, found := output, false
	for _, expected := range substrings {
		if _, rest, found = strings.Cut(rest, expected); !found {
			t.Fatalf("no %q in %q", expected, output)
		}
	}
}

func TestChat(t *testing.T) {
	server := binary.StartMocked(t, "--context-size", "1024")
	client, err := hearth.New(server.URL, server.Token)
	if err != nil {
		t.Fatal(err)
	}
	interrupts := make(chan os.Signal, 1)
	sendInterrupt := func() { interrupts <- os.Interrupt }
	runChat := func(t *testing.T, session string, in io.Reader, out *outputWatcher) (string, error) {
		err := chat.Run(t.Context(), chat.Config{URL: server.URL, Token: server.Token, Session: session, In: in, Out: out, Interrupts: interrupts})
		return out.text.String(), err
	}
	declareGuardedTool := func(t *testing.T, session string) {
		toolbox := hearth.Toolbox{Tools: []hearth.Tool{{Name: "pay", NeedsApproval: true}}}
		if _, err := client.GetOrCreateSession(t.Context(), session, hearth.SessionConfig{Toolbox: toolbox}); err != nil {
			t.Fatal(err)
		}
	}

	t.Run("a pipe gets answers only, and leaves no session", func(t *testing.T) {
		actual, err := runChat(t, "", strings.NewReader("\uFEFFhi\r\n\r\n/etc/hosts?"), &outputWatcher{})
		if expected := "You said: hi (message 1)\nYou said: /etc/hosts? (message 2)\n"; actual != expected || err != nil {
			t.Errorf("got %q, %v", actual, err)
		}
		if status, err := client.Status(t.Context()); err != nil || status.Sessions.Count != 0 {
			t.Errorf("%d sessions are left, %v", status.Sessions.Count, err)
		}
	})

	for name, c := range map[string]struct {
		in, pattern   string
		onMatch       func()
		expected      []string // in this order
		expectedError string
	}{
		"history":               {in: "a\n /History \n/help\n", expected: []string{"You: a\nHearth: You said: a (message 1)\n", "/delete"}},
		"new":                   {in: "a\n/new\nb\n", expected: []string{"[New chat.]\nYou said: b (message 1)"}},
		"delete":                {in: "a\n/delete\n/history\n", expected: []string{"[Deleted delete.]", "no messages"}},
		"escapes":               {in: "say a\x1b[2J\u009bb\x07\rc\n/history\n", expected: []string{"a\uFFFD[2J\uFFFDb\uFFFDc\n", "You: say a\uFFFD[2J"}},
		"approve":               {in: "call pay {}\nY\n", expected: []string{"[Calls pay {}]", "[pay did not run: This client has no function"}},
		"deny":                  {in: "call pay {}\nnext\n", expected: []string{"[Allow pay? No, because", "[pay did not run:", "You said: next"}},
		"compact":               {in: strings.Repeat("say "+strings.Repeat("word ", 60)+"\n", 12), expected: []string{"no longer sees"}},
		"failure":               {in: "fail\nnext\n", expected: []string{"Oh\n"}, expectedError: "engine_failed"},
		"edit":                  {in: "a\nb\n/EDIT  C d\n/history\n", expected: []string{"You said: C d (message 2)", "(message 1)\nYou: C d\n"}},
		"regenerate":            {in: "a\nb\n/regenerate\n", expected: []string{"You said: b (message 2)\nYou said: b (message 2)"}},
		"edit-nothing":          {in: "/edit a\n", expectedError: "no message"},
		"edit-no-text":          {in: "a\n/edit\n", expectedError: "/edit TEXT"},
		"extra-argument":        {in: "a\n/delete is a command\n", expected: []string{"You said: /delete is a command (message 2)"}},
		"regenerate-unexecuted": {in: "call pay {}\nn\n/regenerate\nn\n", expected: []string{"[pay did not run", "[Calls pay"}},
		"unknown":               {in: "/nope\n", expectedError: "no command /nope"},
		"encoding":              {in: "\xff\xfeh\x00i\x00", expectedError: "not UTF-8"},
		"stop": {
			in: "count 1000 50\nnext\n", pattern: "1 2", onMatch: sendInterrupt,
			expected: []string{"[Stopped.]\nYou said: next (message 2)"},
		},
		"evicted": {
			in: "a\nb\n", pattern: "(message 1)\n",
			onMatch:  func() { _ = client.DeleteSession(t.Context(), "evicted") }, // the notice is the check
			expected: []string{"no longer has this chat", "You said: b (message 1)"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			declareGuardedTool(t, name)
			actual, err := runChat(t, name, strings.NewReader(c.in), &outputWatcher{pattern: c.pattern, onMatch: c.onMatch})
			if (err != nil) != (c.expectedError != "") || err != nil && !strings.Contains(err.Error(), c.expectedError) {
				t.Errorf("error %v, expected %q", err, c.expectedError)
			}
			assertInOrder(t, actual, c.expected...)
		})
	}

	t.Run("a rejected edit leaves history unchanged", func(t *testing.T) {
		_, err := runChat(t, "atomic", strings.NewReader("a\n/edit "+strings.Repeat("word ", 5000)), &outputWatcher{})
		if err == nil || !strings.Contains(err.Error(), "context_overflow") {
			t.Errorf("got %v, expected context_overflow", err)
		}
		if actual, err := runChat(t, "atomic", strings.NewReader("/history\n"), &outputWatcher{}); !strings.HasPrefix(actual, "You: a\nHearth:") || err != nil {
			t.Errorf("got %q, %v", actual, err)
		}
	})

	t.Run("an export imports and overwrites no file", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "My chat.json")
		script := fmt.Sprintf("a\n/export %[1]s\n/delete\n/import '%[1]s' \nb\n/export %[1]s\n", path)
		actual, err := runChat(t, "", strings.NewReader(script), &outputWatcher{})
		if !strings.Contains(actual, "You said: b (message 2)") || err == nil || !strings.Contains(err.Error(), "exists") {
			t.Errorf("got %q, %v", actual, err)
		}
	})

	t.Run("replacing a turn that ran a tool needs a confirmation", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "refund.json")
		testutil.RequireNoError(t, os.WriteFile(path, []byte(`{"history":[
			{"role":"USER","parts":[{"text":"Refund it"}]},
			{"role":"MODEL","parts":[{"functionCall":{"callId":"c","name":"refund","args":{}}}]},
			{"role":"USER","parts":[{"functionResponse":{"callId":"c","name":"refund","response":"ok"}}]},
			{"role":"MODEL","parts":[{"text":"Done"}]}]}`), 0o600))
		actual, err := runChat(t, "", strings.NewReader("/import "+path+"\n/regenerate\n/history\n/regenerate\ny\n"), &outputWatcher{})
		testutil.RequireNoError(t, err)
		assertInOrder(t, actual, "The last turn called refund", "unchanged", "[refund returned", "You said: Refund it (message 1)")
	})

	t.Run("an interrupt cancels at an approval, then quits", func(t *testing.T) {
		declareGuardedTool(t, "idle")
		blockedInput, inputWriter := io.Pipe()
		defer func() { _ = inputWriter.Close() }()
		out := &outputWatcher{pattern: "[Calls pay", onMatch: sendInterrupt}
		stopWatcher := &outputWatcher{pattern: "[pay did not run", onMatch: func() { go func() { sendInterrupt(); sendInterrupt() }() }}
		err := chat.Run(t.Context(), chat.Config{
			URL: server.URL, Token: server.Token, Session: "idle", Interrupts: interrupts,
			In: io.MultiReader(strings.NewReader("call pay {}\n"), blockedInput), Out: io.MultiWriter(out, stopWatcher),
		})
		if actual := out.text.String(); err != nil || !strings.Contains(actual, "[pay did not run") {
			t.Errorf("got %q, %v", actual, err)
		}
	})

	t.Run("errors name the fix", func(t *testing.T) {
		assertError := func(token, expected string) {
			err := chat.Run(t.Context(), chat.Config{URL: server.URL, Token: token, In: strings.NewReader("hi\n"), Out: io.Discard})
			if err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("got %v, expected %q", err, expected)
			}
		}
		assertError("wrong", "hearth token")
		server.Stop()
		assertError(server.Token, "no server answers at "+server.URL)
	})
}

func TestADroppedConnectionIsNotTheEndOfInput(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	err := chat.Run(t.Context(), chat.Config{URL: server.URL, In: strings.NewReader("hi\n"), Out: io.Discard})
	if err == nil || !strings.Contains(err.Error(), "no server answers") {
		t.Errorf("got %v", err)
	}
}
