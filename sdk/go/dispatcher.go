package hearth

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"hearth/sdk/go/api"
)

// detachedPostTimeout bounds the delivery of a result after ctx has ended.
const detachedPostTimeout = 2 * time.Second

// callDispatcher answers calls from a Toolbox.
type callDispatcher struct {
	client  *Client
	toolbox Toolbox
	// isEphemeral is set for a single turn, which GetTurn cannot read.
	isEphemeral bool
	// unstarted maps the id of a client call that has not run yet to its
	// api.TurnStartedEvent. Whoever deletes an entry decides the call.
	unstarted sync.Map
}

// answerCalls forwards stream, and answers each call after yielding it. The
// client that started the turn (isOwner) answers every call, so that the turn
// does not wait for a timeout; any other, only those that its Toolbox can.
func (d *callDispatcher) answerCalls(ctx context.Context, stream Stream, isOwner bool) Stream {
	return func(yield func(Event, error) bool) {
		var turn api.TurnStartedEvent
		for event, err := range stream {
			if started, ok := event.Data.(api.TurnStartedEvent); ok {
				turn = started
			}
			call, _ := event.Data.(api.FunctionCallEvent)
			isClientCall := call.RunBy == api.FunctionCallEventRunByClient
			shouldAnswer := (isClientCall || call.NeedsApproval) && (isOwner || d.toolbox.canAnswer(call))
			if isClientCall && isOwner {
				d.unstarted.Store(call.CallId, turn)
			}
			shouldContinue := yield(event, err)
			if shouldContinue && shouldAnswer {
				if err := d.answerCall(ctx, turn, call, isClientCall && isOwner); err != nil {
					shouldContinue = false
					yield(Event{}, err)
				}
			}
			d.unstarted.Delete(call.CallId)
			if !shouldContinue {
				return
			}
		}
	}
}

func (d *callDispatcher) answerCall(ctx context.Context, turn api.TurnStartedEvent, call api.FunctionCallEvent, isTracked bool) (err error) {
	if _, isUnstarted := d.unstarted.Load(call.CallId); isTracked && !isUnstarted {
		return nil // denyUnstartedCalls has decided it
	}
	approved := !call.NeedsApproval
	if call.NeedsApproval && d.toolbox.Approve != nil {
		if approved, err = d.toolbox.Approve(ctx, call); err != nil {
			return err
		}
	}
	if _, isUnstarted := d.unstarted.LoadAndDelete(call.CallId); isTracked && !isUnstarted {
		return nil
	}
	// The call may have been cancelled or answered while this client was not
	// reading the stream, so the tool runs only if it is still pending.
	pending := []api.FunctionCallEvent{call}
	if call.NeedsApproval {
		pending, err = d.postResult(ctx, turn, toolResult{CallID: call.CallId, Approved: &approved})
	} else if !d.isEphemeral {
		pending, err = fetchPendingCalls(ctx, func() (*http.Response, error) { return d.client.REST.GetTurn(ctx, turn.SessionId, turn.TurnId, nil) })
	}
	isPending := slices.ContainsFunc(pending, func(c api.FunctionCallEvent) bool { return c.CallId == call.CallId })
	if err != nil || !approved || !isPending || call.RunBy != api.FunctionCallEventRunByClient {
		return err
	}
	result, err := d.toolbox.runTool(ctx, call)
	if err != nil {
		return err
	}
	if ctx.Err() != nil { // the tool has run, so history needs its result
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), detachedPostTimeout)
		defer cancel()
	}
	_, err = d.postResult(ctx, turn, result)
	return err
}

// denyUnstartedCalls has the calls recorded as not executed. After a cancel
// alone, the server would record their outcome as unknown.
func (d *callDispatcher) denyUnstartedCalls(ctx context.Context, turnID string) error {
	for callID, value := range d.unstarted.Range {
		turn := value.(api.TurnStartedEvent)
		if turn.TurnId != turnID || !d.unstarted.CompareAndDelete(callID, turn) {
			continue
		}
		if _, err := d.postResult(ctx, turn, toolResult{CallID: callID.(string), Approved: new(false)}); err != nil {
			return err
		}
	}
	return nil
}

// postResult may repeat its request: only the first answer to a call counts.
func (d *callDispatcher) postResult(ctx context.Context, turn api.TurnStartedEvent, result toolResult) ([]api.FunctionCallEvent, error) {
	body, err := encodeJSON(map[string][]toolResult{"results": {result}})
	if err != nil {
		return nil, err
	}
	return fetchPendingCalls(ctx, func() (*http.Response, error) {
		return d.client.REST.PostToolResultsWithBody(ctx, turn.SessionId, turn.TurnId, "application/json", bytes.NewReader(body))
	})
}

// fetchPendingCalls sends an idempotent request whose response is a Turn. A turn
// that is gone has no pending calls; its stream reports how it ended.
func fetchPendingCalls(ctx context.Context, send func() (*http.Response, error)) ([]api.FunctionCallEvent, error) {
	retry := backoff{connected: true}
	for {
		state, err := Decode[api.Turn](send())
		if e, ok := errors.AsType[*Error](err); err == nil || ok && (e.Status == http.StatusNotFound || e.Status == http.StatusGone) {
			return state.PendingCalls, nil
		}
		if err := retry.waitToRetry(ctx, err); err != nil {
			return nil, err
		}
	}
}
