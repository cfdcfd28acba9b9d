package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	hearth "hearth/sdk/go"
	"hearth/sdk/go/api"
)

// These subcommands manage the tokens of a running server, with its main token.

const tokenRequestTimeout = time.Minute

type serverFlag struct {
	URL string `default:"http://127.0.0.1:8080" help:"The URL of the server."`
}

// callServer runs call with a client that has the main token.
func (f serverFlag) callServer(parent *tokenCommand, call func(context.Context, *hearth.Client) error) error {
	token, err := parent.resolveToken()
	if err != nil {
		return err
	}
	client, err := hearth.New(f.URL, token)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), tokenRequestTimeout)
	defer cancel()
	err = call(ctx, client)
	if transportError, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("no server answers at %s (%w); start hearth, or give its --url", f.URL, transportError.Err)
	}
	return err
}

type tokenCreateCommand struct {
	Owner     string           `arg:"" help:"The owner, such as a user id."`
	Agents    []string         `name:"agent" env:"-" placeholder:"NAME" help:"An agent that the token may use. Repeatable. Default: all."`
	ExpiresIn *retentionPeriod `env:"-" placeholder:"DURATION" help:"Its lifetime, such as 15m or 30d. Default: unlimited."`
	JSON      bool             `name:"json" env:"-" help:"Print the whole response, with the token's id."`
	serverFlag
}

func (c tokenCreateCommand) Run(parent *tokenCommand) error {
	request := api.TokenRequest{Owner: c.Owner}
	if len(c.Agents) > 0 {
		request.Agents = &c.Agents
	}
	if c.ExpiresIn != nil {
		lifetime := time.Duration(*c.ExpiresIn)
		if lifetime < time.Second {
			return fmt.Errorf("--expires-in is %s, but must be at least 1s", lifetime)
		}
		request.ExpiresIn = new(int(lifetime.Seconds()))
	}
	return c.callServer(parent, func(ctx context.Context, client *hearth.Client) error {
		issued, err := client.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		if c.JSON {
			return json.NewEncoder(os.Stdout).Encode(issued)
		}
		_, err = fmt.Println(issued.Token)
		return err
	})
}

type tokenListCommand struct {
	Owner string `arg:"" optional:"" help:"List only this owner's."`
	JSON  bool   `name:"json" env:"-" help:"Print JSON."`
	serverFlag
}

func (c tokenListCommand) Run(parent *tokenCommand) error {
	return c.callServer(parent, func(ctx context.Context, client *hearth.Client) error {
		tokens, err := client.ListTokens(ctx, c.Owner)
		if err != nil {
			return err
		}
		if c.JSON {
			return json.NewEncoder(os.Stdout).Encode(api.TokenList{Tokens: tokens})
		}
		return printTokens(tokens)
	})
}

func printTokens(tokens []api.Token) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tOWNER\tAGENTS\tCREATED\tEXPIRES") // Flush reports a failure
	for _, token := range tokens {
		agents, expires := "all", "never"
		if token.Agents != nil {
			agents = strings.Join(*token.Agents, ",")
		}
		if token.ExpiresAt != nil {
			expires = token.ExpiresAt.Local().Format(time.RFC3339)
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", token.Id, token.Owner, agents, token.CreatedAt.Local().Format(time.RFC3339), expires)
	}
	return table.Flush()
}

type tokenRevokeCommand struct {
	ID string `arg:"" name:"id" help:"The token's id, which the list subcommand shows."`
	serverFlag
}

// Run reports an unknown id, which the route does not: a mistyped one would leave the token valid.
func (c tokenRevokeCommand) Run(parent *tokenCommand) error {
	id := strings.TrimSpace(c.ID)
	return c.callServer(parent, func(ctx context.Context, client *hearth.Client) error {
		tokens, err := client.ListTokens(ctx, "")
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(tokens, func(token api.Token) bool { return token.Id == id }) {
			return errors.New("no valid token has that id; `hearth token list` shows the ids") // the argument may be a secret
		}
		return client.RevokeToken(ctx, id)
	})
}
