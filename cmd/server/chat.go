package main

import (
	"context"
	"os"
	"os/signal"

	"hearth/internal/chat"
)

type chatCommand struct {
	URL     string `default:"http://127.0.0.1:8080" help:"The URL of the server."`
	Session string `placeholder:"ID" help:"The session to continue. Default: a new one."`
	tokenFlag
}

func (c chatCommand) Run() error {
	token, err := c.resolveToken()
	if err != nil {
		return err
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	return chat.Run(context.Background(), chat.Config{
		URL: c.URL, Token: token, Session: c.Session, In: os.Stdin, Out: os.Stdout, Interrupts: interrupts,
	})
}
