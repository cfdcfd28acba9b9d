// Command server builds as hearth: an agent server for apps that keep their AI
// on the device.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"hearth/internal/models"
	"hearth/internal/models/hub"
)

// version is set by the linker in released builds.
var version = "dev"

// These exit statuses let a script tell two failures from all others.
const (
	exitScoreTooLow = 2 // of hearth eval
	exitRejected    = 3 // the hub rejects a model
)

type commands struct {
	Serve   serveCommand   `cmd:"" default:"withargs" help:"Serve sessions over HTTP (the default)."`
	Chat    chatCommand    `cmd:"" help:"Chat with a running Hearth in the terminal."`
	Eval    evalCommand    `cmd:"" help:"Score an agent file and a model on a YAML file of cases."`
	Pull    pullCommand    `cmd:"" help:"Download the runtime and a model, converting safetensors, for use offline."`
	Models  modelsCommand  `cmd:"" help:"List the catalog and the cache, or remove a model."`
	Token   tokenCommand   `cmd:"" help:"Print the main token, or manage the owners' tokens."`
	Backup  backupCommand  `cmd:"" help:"Write an encrypted copy of a data directory to a file, also while Hearth serves it."`
	Restore restoreCommand `cmd:"" help:"Replace the sessions of a data directory with a backup, also while Hearth serves it."`
	Key     keyCommand     `cmd:"" help:"Print the key of a data directory, as a value for HEARTH_DATA_KEY."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println("hearth", version)
	return err
}

func newParser(target *commands) *kong.Kong {
	return kong.Must(target,
		kong.Name("hearth"),
		kong.Description("An agent server for apps that keep their AI on the device. `hearth serve --help` lists the server's flags."),
		kong.DefaultEnvars("HEARTH"),
		kong.Vars{
			"defaultModel": models.Catalog[0].Name,
			"modelHelp":    "A catalog name, owner/repo[:QUANT][@revision], a hub URL, a GGUF file or a directory of safetensors.",
		},
	)
}

func main() {
	for _, variable := range os.Environ() { // an empty variable means the default, not an empty value
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HEARTH_") && value == "" {
			_ = os.Unsetenv(name) // the name is valid
		}
	}
	command, err := newParser(new(commands)).Parse(os.Args[1:])
	if err == nil {
		err = command.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "hearth:", err)
		if errors.Is(err, errScoreTooLow) {
			os.Exit(exitScoreTooLow)
		}
		if errors.Is(err, hub.ErrRejected) {
			os.Exit(exitRejected)
		}
		os.Exit(1)
	}
}
