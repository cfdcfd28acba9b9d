package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"hearth/api"
)

const helpText = `/edit TEXT    replace your last message and its answer
/regenerate   replace the last answer
/history      show this chat
/export FILE  save this chat to a new file
/import FILE  continue a saved chat, and keep this one
/new          start another chat, and keep this one
/delete       delete this chat, and start another
/help         show this
/quit         exit
Ctrl-C stops an answer. At an empty prompt it quits, as Ctrl-D does.`

// commandPattern does not match a message that only starts with a path, or with
// the name of a command that takes no argument.
var commandPattern = regexp.MustCompile(`(?is)^(?:(/[a-z]*)|(/edit|/export|/import)\s+(.+))$`)

func parseCommand(line string) (name, argument string) {
	match := commandPattern.FindStringSubmatch(strings.TrimSpace(line))
	if match == nil {
		return "", ""
	}
	return strings.ToLower(cmp.Or(match[1], match[2])), match[3]
}

func (c *chat) runCommand(ctx context.Context, name, argument string) error {
	switch {
	case name == "/edit" && argument == "":
		return errors.New("the new message is missing; write /edit TEXT")
	case (name == "/export" || name == "/import") && argument == "":
		return fmt.Errorf("the path is missing; write %s FILE", name)
	case name == "/edit" || name == "/regenerate":
		return c.replaceLastTurn(ctx, argument)
	}
	return c.runInterruptibly(ctx, func(ctx context.Context) error { return c.runSessionCommand(ctx, name, argument) })
}

func (c *chat) runSessionCommand(ctx context.Context, name, argument string) error {
	switch name {
	case "/new":
		c.leaveSession(ctx)
	case "/delete":
		if err := c.session.Delete(ctx); err != nil {
			return err
		}
		c.out.printNotice("Deleted %s.", c.session.ID())
	case "/history":
		state, err := c.session.Get(ctx)
		if err == nil && len(state.History) == 0 {
			c.out.printNotice("This chat has no messages.")
		}
		c.out.printHistory(state.History)
		return err
	case "/export":
		return c.exportSession(ctx, parsePath(argument))
	case "/import":
		return c.importSession(ctx, parsePath(argument))
	case "/help":
		c.out.printLine(helpText)
		return nil
	case "/quit", "/exit":
		return errEndOfInput
	default:
		return fmt.Errorf("there is no command %s; /help lists them", name)
	}
	if err := c.openSession(ctx, ""); err != nil {
		return err
	}
	c.out.printNotice("New chat.")
	return nil
}

// parsePath expands ~/ and removes the quotes that a terminal adds to a dropped file.
func parsePath(argument string) string {
	return kong.ExpandPath(strings.Trim(argument, `'"`))
}

// replaceLastTurn sends text, or the same message if text is "", in place of the last turn.
func (c *chat) replaceLastTurn(ctx context.Context, text string) error {
	var state api.Session
	err := c.runInterruptibly(ctx, func(ctx context.Context) (err error) {
		state, err = c.session.Get(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if len(state.History) == 0 {
		return errors.New("this chat has no message to replace")
	}
	turnID := state.History[len(state.History)-1].TurnId
	entries := state.History[slices.IndexFunc(state.History, func(entry api.Content) bool { return *entry.TurnId == *turnID }):]
	if names := listExecutedTools(entries); len(names) > 0 {
		c.out.printNotice("The last turn called %s. Replacing it removes that record, but does not undo any effect.", strings.Join(names, ", "))
		confirmed, err := c.askConfirmation(ctx, "Replace it?", false, c.interrupts)
		if err != nil || !confirmed {
			c.out.printNotice("The last turn is unchanged.")
			return err
		}
	}
	request := api.TurnRequest{ReplaceTurnId: turnID, Parts: &entries[0].Parts}
	if text != "" {
		request.Parts = &[]api.Part{{Text: &text}}
	}
	return c.runTurn(ctx, request)
}

// listExecutedTools returns the names of the calls that ran or may have run.
func listExecutedTools(entries []api.Content) (names []string) {
	for _, entry := range entries {
		for _, part := range entry.Parts {
			if part.FunctionResponse == nil {
				continue
			}
			if outcome, _ := classifyResult(*part.FunctionResponse); outcome != outcomeNotExecuted {
				names = append(names, part.FunctionResponse.Name)
			}
		}
	}
	return names
}

func (c *chat) exportSession(ctx context.Context, path string) error {
	document, err := c.session.Export(ctx)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(document)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	c.out.printNotice("Exported to %s.", path)
	return nil
}

func (c *chat) importSession(ctx context.Context, path string) error {
	document, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	session, err := c.client.ImportSession(ctx, generateSessionID(), document, c.newToolbox())
	if err != nil {
		return fmt.Errorf("import %s: %w", path, err)
	}
	c.leaveSession(ctx)
	c.session, c.isEphemeral = session, !c.in.isInteractive()
	c.out.printNotice("Imported %s. /history shows it.", path)
	return nil
}
