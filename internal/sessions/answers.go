package sessions

import (
	"context"
	"fmt"
	"slices"
	"unsafe"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/rawjson"
)

func (l *eventLog) addCallsLocked(step conversation.Step) {
	l.reportOnly = step.ReportOnly
	if l.calls == nil {
		l.calls, l.answered = map[string]conversation.CallRequest{}, map[string]bool{}
	}
	l.openCallCount += len(step.Calls)
	for _, call := range step.Calls {
		l.addEntryLocked(call)
		l.calls[call.ID] = call
		l.eventBytes += 2 * int(unsafe.Sizeof(call))
		if call.WaitsForClient() {
			l.pending = append(l.pending, call)
		}
	}
}

func (l *eventLog) waitsForClientLocked() bool {
	return len(l.pending) > 0 && !l.reportOnly && l.final == nil
}

func (l *eventLog) waitsForClient() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waitsForClientLocked()
}

// isIdleWaiting reports whether the turn waits for the client and for nothing else.
func (l *eventLog) isIdleWaiting() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waitsForClientLocked() && l.openCallCount == len(l.pending)
}

func (l *eventLog) hasOpenCalls() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.openCallCount > 0
}

// findPendingCallLocked returns the index of a call in l.pending, or -1.
func (l *eventLog) findPendingCallLocked(callID string) int {
	return slices.IndexFunc(l.pending, func(c conversation.CallRequest) bool { return c.ID == callID })
}

func (l *eventLog) removePendingCallLocked(callID string) {
	l.pending = slices.DeleteFunc(l.pending, func(c conversation.CallRequest) bool { return c.ID == callID })
}

// validateAnswers rejects answers that do not match their calls, and returns those that change a pending call, with the size of their results.
func (l *eventLog) validateAnswers(answers []agent.Answer) (pending []agent.Answer, resultBytes int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range answers {
		call, found := l.calls[a.CallID]
		switch index := l.findPendingCallLocked(a.CallID); {
		case !found:
			return nil, 0, apierror.New(apierror.CallNotFound, "The turn has no call %q. Use the callId of its function_call event.", a.CallID)
		case a.Result != nil && !call.ByClient:
			return nil, 0, apierror.New(apierror.InvalidRequest, "Hearth runs the call %q, so it takes no response. Send approved if it needs approval.", a.CallID)
		case a.Result == nil && a.Approved && !call.NeedsApproval:
			return nil, 0, apierror.New(apierror.InvalidRequest, "The call %q needs no approval. Send its response if the client runs it.", a.CallID)
		case index < 0 || !l.waitsForClientLocked():
		case a.Result != nil:
			pending, resultBytes = append(pending, a), resultBytes+rawjson.EncodedLen(a.Result.Body)
		case !a.Approved || l.pending[index].NeedsApproval:
			pending = append(pending, a)
		}
	}
	return pending, resultBytes, nil
}

// deliverAnswers queues the first validated answer to each pending call for NextAnswer.
func (l *eventLog) deliverAnswers(answers []agent.Answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range answers {
		switch index := l.findPendingCallLocked(a.CallID); {
		case l.isSuspended: // the journal has it
		case index < 0 || !l.waitsForClientLocked():
			l.warnOfLateAnswerLocked(a.CallID)
		case a.Result == nil && a.Approved && l.pending[index].ByClient: // it stays pending for its result
			l.pending[index].NeedsApproval = false
		default:
			l.removePendingCallLocked(a.CallID)
			l.answers, l.answered[a.CallID] = append(l.answers, a), true
			l.notifyLocked()
		}
	}
}

// ignoreAnswers is deliverAnswers for answers that came after the deadline.
func (l *eventLog) ignoreAnswers(answers []agent.Answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range answers {
		l.warnOfLateAnswerLocked(a.CallID)
	}
}

// warnOfLateAnswerLocked adds a warning to the turn's state, unless the answer repeats one that came in time.
func (l *eventLog) warnOfLateAnswerLocked(callID string) {
	warning := conversation.Warning{Code: conversation.WarningAnswerIgnored, Detail: fmt.Sprintf(
		"The answer to the call %q came after the call had timed out or been cancelled, so neither the model nor history has it.", callID)}
	if !l.answered[callID] && l.calls[callID].WaitsForClient() && !slices.Contains(l.warnings, warning) {
		l.warnings = append(l.warnings, warning)
	}
}

// takeAnswers removes the answers that NextAnswer would return.
func (l *eventLog) takeAnswers() (answers []agent.Answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	answers, l.answers = l.answers, nil
	return answers
}

// NextAnswer implements agent.AnswerSource.
func (l *eventLog) NextAnswer(ctx context.Context) (answer agent.Answer, found bool) {
	l.waitUntil(ctx, func() bool { return len(l.answers) > 0 })
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.answers) == 0 {
		return answer, false
	}
	answer, l.answers = l.answers[0], l.answers[1:]
	return answer, true
}
