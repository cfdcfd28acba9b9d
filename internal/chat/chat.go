// Package chat is `hearth chat`: a conversation in the terminal with a running
// server, through the Go client.
package chat

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"hearth/api"
	hearth "hearth/sdk/go"
)

// Config holds the server's address and the chat's input and output.
type Config struct {
	URL, Token string
	// Session is the id to open. If empty, one is generated.
	Session string
	// If In and Out are a terminal there is a prompt with line editing.
	// Otherwise each line is a message and the first error ends the chat.
	In  io.Reader
	Out io.Writer
	// An interrupt stops the answer or, between answers, the chat.
	Interrupts <-chan os.Signal
}

type chat struct {
	client     *hearth.Client
	in         *input
	out        *screen
	interrupts <-chan os.Signal

	session     *hearth.Session
	isEphemeral bool // the user cannot return to session, or it is empty
	turn        *turn
}

// Run chats until the input ends, the user quits or ctx ends.
func Run(ctx context.Context, cfg Config) error {
	client, err := hearth.New(cfg.URL, cfg.Token)
	if err != nil {
		return err
	}
	in := newInput(cfg.In, cfg.Out)
	c := &chat{client: client, in: in, out: &screen{out: cfg.Out, terminal: in.isInteractive()}, interrupts: cfg.Interrupts}
	err = c.openInitialSession(ctx, cfg.Session)
	if err == nil {
		err = c.runInputLoop(ctx)
	}
	c.out.endLine()
	c.leaveSession(ctx)
	if err == nil || ctx.Err() != nil || errors.Is(err, errEndOfInput) || errors.Is(err, errInterrupted) {
		return c.out.err
	}
	return errors.New(formatError(err, cfg.URL))
}

func (c *chat) runInputLoop(ctx context.Context) error {
	for c.out.err == nil {
		c.out.printSeparator()
		line, err := c.in.readMessage(ctx, "> ", c.interrupts)
		if err == nil {
			err = c.handleLine(ctx, line)
		} else if !errors.Is(err, errNotUTF8) {
			return err
		}
		if err == nil {
			continue
		}
		if !c.in.isInteractive() || errors.Is(err, errEndOfInput) || ctx.Err() != nil {
			return err
		}
		c.out.printNotice("%s", formatError(err, c.client.REST.Server))
	}
	return nil
}

// openInitialSession also shows a terminal the history and the active turn,
// which could otherwise wait for an approval that nobody is shown.
func (c *chat) openInitialSession(ctx context.Context, id string) error {
	var state api.Session
	err := c.runInterruptibly(ctx, func(ctx context.Context) (err error) {
		if err = c.openSession(ctx, id); err == nil && !c.session.Created() {
			state, err = c.session.Get(ctx)
		}
		return err
	})
	if err != nil || !c.in.isInteractive() {
		return err
	}
	c.out.printNotice("Chat %s. /help lists the commands.", c.session.ID())
	c.out.printHistory(state.History)
	if state.ActiveTurn == nil {
		return nil
	}
	return c.displayTurn(ctx, true, func(ctx context.Context) hearth.Stream { return c.session.Rejoin(ctx, *state.ActiveTurn) })
}

func (c *chat) handleLine(ctx context.Context, line string) error {
	if strings.TrimSpace(line) == "" {
		return nil
	}
	if name, argument := parseCommand(line); name != "" {
		return c.runCommand(ctx, name, argument)
	}
	err := c.runTurn(ctx, api.TurnRequest{Text: &line})
	apiError, ok := errors.AsType[*hearth.Error](err)
	if !ok || apiError.Code != "session_not_found" {
		return err
	}
	cause := "the server has probably restarted"
	if apiError.Reason != nil && *apiError.Reason != api.ProblemReasonUnknown {
		cause = "it was " + string(*apiError.Reason)
	}
	c.out.printNotice("The server no longer has this chat: %s. Your message starts a new one.", cause)
	wasEphemeral := c.isEphemeral
	err = c.runInterruptibly(ctx, func(ctx context.Context) error { return c.openSession(ctx, c.session.ID()) })
	c.isEphemeral = wasEphemeral
	if err != nil {
		return err
	}
	return c.runTurn(ctx, api.TurnRequest{Text: &line})
}

// openSession generates an id if id is "".
func (c *chat) openSession(ctx context.Context, id string) error {
	session, err := c.client.GetOrCreateSession(ctx, cmp.Or(id, generateSessionID()), hearth.SessionConfig{Toolbox: c.newToolbox()})
	if err == nil {
		c.session, c.isEphemeral = session, id == ""
	}
	return err
}

func generateSessionID() string { return "chat-" + strings.ToLower(rand.Text()[:10]) }

func (c *chat) newToolbox() hearth.Toolbox { return hearth.Toolbox{Approve: c.approveCall} }

// leaveSession closes an ephemeral session, or says how to return to another.
func (c *chat) leaveSession(ctx context.Context) {
	if c.isEphemeral {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = c.session.Close(ctx) // otherwise it is evicted eventually
	} else if c.session != nil && c.in.isInteractive() {
		c.out.printNotice("To return: hearth chat --session=%s", c.session.ID())
	}
}

// runInterruptibly lets an interrupt end a request that the server does not respond to.
func (c *chat) runInterruptibly(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-c.interrupts:
			cancel(errInterrupted)
		case <-ctx.Done():
		}
	}()
	err := work(ctx)
	cancel(nil)
	<-done
	if errors.Is(context.Cause(ctx), errInterrupted) {
		return errInterrupted
	}
	return err
}

// formatError returns a message for the user. It may quote the model, so it is sanitized.
func formatError(err error, server string) string {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Sprintf("no server answers at %s; start one with `hearth serve`, or pass --url (%s)", strings.TrimSuffix(server, "/"), sanitizeLine(e.Err.Error()))
	}
	if hearth.ErrorCode(err) == "unauthorized" {
		return "the server rejected the token; pass --token with what `hearth token` prints where the server runs"
	}
	return sanitizeLine(err.Error())
}
