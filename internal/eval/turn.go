package eval

import (
	"context"
	"path"
	"slices"

	"hearth/internal/conversation"
	"hearth/internal/tools"
)

// caseRun is one case in one session.
type caseRun struct {
	group     *group
	testCase  *Case
	loop      Loop
	sessionID string
	recorder  *recorder
}

// runTurns stops at the first failure.
func (r caseRun) runTurns(ctx context.Context) *Failure {
	for i := range r.testCase.turns {
		if failure := r.runTurn(ctx, i); failure != nil {
			failure.Turn = i + 1
			return failure
		}
	}
	return nil
}

func (r caseRun) runTurn(ctx context.Context, index int) (failure *Failure) {
	t, isLast := r.testCase.turns[index], index == len(r.testCase.turns)-1
	scorer, isStopped := newTurnScorer(t, r.group.toolsByName), false
	input := TurnInput{SessionID: r.sessionID, Message: string(t.User)}
	if index == 0 {
		input.History = r.testCase.buildHistory()
	}
	input.RunCalls = func(calls []conversation.Call) (results []tools.Result) {
		for _, call := range calls {
			var pattern callPattern
			if pattern, failure = scorer.scoreCall(call); failure != nil {
				break
			}
			result := r.resolveResult(ctx, pattern, call)
			r.recorder.recordToolResult(call, result)
			results = append(results, result)
		}
		if isStopped = failure != nil || isLast && scorer.isComplete(); isStopped {
			return nil
		}
		return results
	}
	r.recorder.appendEntry(Entry{Type: "user", Text: input.Message})
	outcome := r.loop.RunTurn(ctx, input)
	for _, warning := range outcome.Warnings {
		r.recorder.appendEntry(Entry{Type: "warning", Text: warning})
	}
	if isStopped {
		return failure
	}
	r.recorder.appendEntry(Entry{Type: "answer", Text: outcome.Answer})
	return scorer.scoreAnswer(outcome)
}

// resolveResult returns the result of a call that pattern has accepted. A real
// tool runs only if the file lists it in realTools and no mock applies.
func (r caseRun) resolveResult(ctx context.Context, pattern callPattern, call conversation.Call) tools.Result {
	if pattern.isSet() {
		return pattern.toResult()
	}
	g, c := r.group, r.testCase
	mocks, arguments := slices.Concat(c.mocks[call.Name], c.toolSet.mocks[call.Name]), splitObject(call.Args)
	for _, m := range mocks {
		if _, hasMismatch := m.When.findMismatch(arguments); !hasMismatch {
			return m.toResult()
		}
	}
	isReal := slices.ContainsFunc(g.file.realTools, func(glob string) bool {
		isMatch, _ := path.Match(glob, call.Name) // Parse has validated the glob
		return isMatch
	})
	switch tool := g.toolsByName[call.Name]; {
	case isReal && tool.Run != nil:
		return tool.Run(ctx, call.Args)
	case len(mocks) > 0:
		return tools.NewErrorResult("Not found.")
	case tool.Run != nil:
		r.recorder.appendEntry(Entry{Type: "warning", Text: call.Name + " has no mock and is not in realTools, so it did not run"})
	}
	return mockResult{}.toResult()
}
