package chat

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"

	"hearth/api"
	hearth "hearth/sdk/go"
)

// turn is the turn being displayed.
type turn struct {
	id         string        // written once, before started is closed
	started    chan struct{} // closed when the server has sent id
	isRejoined bool          // another client may have started it
	cursor     string        // the id of the last event displayed
	// active ends when requestCancel is called, which has the server cancel the turn.
	active        context.Context
	requestCancel context.CancelFunc
}

func (c *chat) runTurn(ctx context.Context, request api.TurnRequest) error {
	c.isEphemeral = c.isEphemeral && !c.in.isInteractive() // a pipe is never shown the id
	return c.displayTurn(ctx, false, func(ctx context.Context) hearth.Stream { return c.session.RunRequest(ctx, request) })
}

// displayTurn prints a turn to its end. The first interrupt has the server cancel
// it, so that history holds what was shown; a second one stops waiting for that.
func (c *chat) displayTurn(ctx context.Context, isRejoined bool, openStream func(context.Context) hearth.Stream) error {
	ctx, abortTurn := context.WithCancelCause(ctx)
	t := &turn{started: make(chan struct{}), isRejoined: isRejoined}
	t.active, t.requestCancel = context.WithCancel(ctx)
	c.turn = t

	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer abortTurn(nil)
	goroutines.Go(func() {
		for _, onInterrupt := range []func(){t.requestCancel, func() { abortTurn(errInterrupted) }} {
			select {
			case <-c.interrupts:
				onInterrupt()
			case <-ctx.Done():
				return
			}
		}
	})
	goroutines.Go(func() {
		<-t.active.Done()
		if err := c.cancelTurn(ctx, t); err != nil {
			abortTurn(err)
		}
	})

	defer c.out.endLine()
	for event, err := range openStream(ctx) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		if started, ok := event.Data.(api.TurnStartedEvent); ok {
			t.id = started.TurnId
			close(t.started)
		}
		t.cursor = event.ID
		c.out.printEvent(event.Data)
		if call, _ := event.Data.(api.FunctionCallEvent); isRejoined && call.RunBy == api.FunctionCallEventRunByClient {
			c.out.printNotice("Waiting for the client that runs %s. Ctrl-C cancels the turn.", call.Name)
		}
	}
	return nil
}

func (c *chat) cancelTurn(ctx context.Context, t *turn) error {
	select {
	case <-t.started:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.session.Cancel(ctx, t.id)
}

// approveCall asks about a call until the user decides or the call has a response.
func (c *chat) approveCall(ctx context.Context, call api.FunctionCallEvent) (bool, error) {
	pending, dismissPrompt := context.WithCancel(c.turn.active)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer dismissPrompt()
	watcher.Go(func() {
		for event, err := range c.client.Events(pending, c.session.ID(), c.turn.id, c.turn.cursor) {
			if err != nil {
				return // the turn's own stream reports it
			}
			if response, ok := event.Data.(api.FunctionResponseEvent); ok && response.CallId == call.CallId {
				dismissPrompt()
			}
		}
	})

	approved, err := c.askConfirmation(pending, "Allow "+sanitizeLine(call.Name)+"?", c.turn.isRejoined, nil)
	if errors.Is(err, context.Canceled) {
		c.out.printSeparator() // the cursor is still after the question
	}
	switch {
	case errors.Is(err, errInterrupted) || c.turn.active.Err() != nil:
		return false, c.cancelTurn(ctx, c.turn) // before the denial, which would let the model continue
	case pending.Err() != nil:
		return false, nil // the server ignores an answer to a call that has a response
	}
	return approved, err
}

// askConfirmation returns true only for y or yes. With requireAnswer, neither an
// empty line nor the end of the input counts as no.
func (c *chat) askConfirmation(ctx context.Context, question string, requireAnswer bool, interrupts <-chan os.Signal) (bool, error) {
	prompt := question + " [y/N] "
	if requireAnswer {
		prompt = question + " [y/n] "
	}
	for {
		line, err := c.in.readMessage(ctx, prompt, interrupts)
		if err != nil && (requireAnswer || !errors.Is(err, errEndOfInput)) {
			return false, err
		}
		switch answer := strings.ToLower(strings.TrimSpace(line)); {
		case answer == "y" || answer == "yes":
			return true, nil
		case answer == "n" || answer == "no" || answer == "" && !requireAnswer:
			return false, nil
		case !c.in.isInteractive():
			c.in.unreadMessage(line) // it is the next message
			c.out.printNotice("%s No, because the next line is not y or n.", question)
			return false, nil
		}
	}
}
