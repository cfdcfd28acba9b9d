package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

type tokenFlag struct {
	Token string `placeholder:"TOKEN" help:"The main token. Default: one made once and kept in the user's config directory."`
}

type tokenCommand struct {
	tokenFlag

	Print  tokenPrintCommand  `cmd:"" default:"withargs" help:"Print the main token (the default)."`
	Create tokenCreateCommand `cmd:"" help:"Have a running Hearth issue a token for an owner, and print it."`
	List   tokenListCommand   `cmd:"" help:"List the tokens that a running Hearth has issued."`
	Revoke tokenRevokeCommand `cmd:"" help:"Revoke an issued token, and end its streams."`
}

type tokenPrintCommand struct{}

func (tokenPrintCommand) Run(parent *tokenCommand) error {
	token, err := parent.resolveToken()
	if err == nil {
		_, err = fmt.Println(token)
	}
	return err
}

// resolveToken returns the token given, or else the stored one, made on first use.
func (f tokenFlag) resolveToken() (string, error) {
	if f.Token != "" {
		return normalizeToken(f.Token, "--token")
	}
	dir, err := os.UserConfigDir()
	path := filepath.Join(dir, "hearth", "token")
	var stored []byte
	if err == nil {
		if stored, err = os.ReadFile(path); errors.Is(err, fs.ErrNotExist) {
			stored, err = createToken(path)
		}
	}
	if err != nil {
		return "", fmt.Errorf("cannot store a token (%w); give one in HEARTH_TOKEN", err)
	}
	return normalizeToken(strings.TrimPrefix(string(stored), "\uFEFF"), path)
}

func normalizeToken(token, source string) (string, error) {
	token = strings.TrimSpace(token)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must be one word of printable ASCII", source)
	}
	return token, nil
}

// createToken stores a new token, unless another process already has.
func createToken(path string) ([]byte, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close() //nolint:errcheck // the lock ends with the process in any case
	if stored, err := os.ReadFile(path); err == nil {
		return stored, nil
	}
	token := []byte(rand.Text() + "\n")
	if err := os.WriteFile(path+".new", token, 0o600); err != nil {
		return nil, err
	}
	return token, os.Rename(path+".new", path)
}
