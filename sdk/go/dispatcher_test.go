package hearth_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	hearth "hearth/sdk/go"
	"hearth/sdk/go/api"
)

const callFields = `"callId":"c","name":"pay","args":{},"runBy":"client","needsApproval":false`

func TestCallThatIsNoLongerPendingDoesNotRun(t *testing.T) {
	responses := []string{"{}", frames[0] + formatFrame(2, "function_call", callFields) + frames[5], `{"status":"cancelled","pendingCalls":[]}`}
	s := &stubServer{respond: func(n int, _ *http.Request) (int, io.Reader, error) {
		return 200, strings.NewReader(responses[n]), nil
	}}
	paymentTool := hearth.Tool{Name: "pay", Run: func(context.Context, json.RawMessage) (any, error) {
		t.Fatal("the tool ran")
		return nil, nil
	}}
	session, err := s.newClient(t).GetOrCreateSession(t.Context(), "a", hearth.SessionConfig{Toolbox: hearth.Toolbox{Tools: []hearth.Tool{paymentTool}}})
	if err == nil {
		_, err = hearth.Final(session.Run(t.Context(), "hi"))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestResultIsPostedAfterContextCancellation(t *testing.T) {
	for name, toolErr := range map[string]error{"the tool completed": nil, "the tool was interrupted": context.Canceled} {
		var posted string
		s := &stubServer{respond: func(n int, req *http.Request) (int, io.Reader, error) {
			if n == 0 {
				return 200, strings.NewReader(frames[0] + formatFrame(2, "function_call", callFields)), nil
			}
			if err := req.Context().Err(); err != nil {
				return 0, nil, err
			}
			body, err := io.ReadAll(req.Body)
			posted += string(body)
			return 200, strings.NewReader(`{"pendingCalls":[{` + callFields + `}]}`), err
		}}
		ctx, cancel := context.WithCancel(t.Context())
		paymentTool := hearth.Tool{Name: "pay", Run: func(context.Context, json.RawMessage) (any, error) {
			cancel()
			return "paid", toolErr
		}}
		_, err := hearth.Final(s.newClient(t).RunSingleTurn(ctx, api.SingleTurnRequest{}, hearth.Toolbox{Tools: []hearth.Tool{paymentTool}}))
		cancel()
		if err == nil || strings.Contains(posted, `"response"`) != (toolErr == nil) {
			t.Errorf("%s: posted %s, error %v", name, posted, err)
		}
	}
}
