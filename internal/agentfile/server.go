package agentfile

import (
	"bytes"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"go.yaml.in/yaml/v4"
	"golang.org/x/net/http/httpguts"

	"hearth/internal/tools/mcp"
)

// serverKeyAliases maps the keys of other MCP clients to Hearth's.
var serverKeyAliases = map[string]string{
	"transport": "type", "transportType": "type", "serverUrl": "url", "httpUrl": "url",
	"includeTools": "tools", "disabledTools": "excludeTools", "autoApprove": "trusted", "alwaysAllow": "trusted", "trust": "trusted",
}

// ignoredServerKeys serve only the user interface of other MCP clients.
var ignoredServerKeys = []string{"description", "dev", "gallery", "icon", "name", "source", "version", "watchPaths"}

// transports maps a type, in lower case and without separators, to stdio, http or sse.
var transports = map[string]string{"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "remote": "http", "sse": "sse"}

// decodeServers returns the servers that are not disabled.
func (d *decoder) decodeServers(v value) (configs []mcp.Config) {
	for _, e := range d.decodeEntries(v) {
		if !d.isDisabled(e.value) {
			configs = append(configs, d.decodeServer(e))
		}
	}
	return configs
}

// isDisabled is read first, since a disabled server may name variables that are not set.
func (d *decoder) isDisabled(server value) bool {
	return slices.ContainsFunc(d.decodeEntries(server), func(e entry) bool {
		return (e.key == "disabled" || e.key == "enabled") && !e.value.isNull() && d.decodeBoolean(e.value) == (e.key == "disabled")
	})
}

func (d *decoder) decodeServer(e entry) mcp.Config {
	config := mcp.Config{Name: e.key}
	var transport, args, envFile, stdioOnly, httpOnly value
	var trustedLists []value
	// Clients write empty values for the keys of the other transport.
	noteUse := func(use *value, v value) value {
		if v.Kind == yaml.ScalarNode && v.Value != "" || len(v.Content) > 0 {
			*use = v
		}
		return v
	}
	fields := fieldDecoders{
		"type":    func(v value) { transport = v },
		"command": func(v value) { config.Command = d.decodeCommand(v) },
		"args":    func(v value) { args = noteUse(&stdioOnly, v) },
		"env":     func(v value) { config.Env = d.decodeStringMap(noteUse(&stdioOnly, v), isValidVariable) },
		"envFile": func(v value) { envFile = noteUse(&stdioOnly, v) },
		"cwd":     func(v value) { config.Dir = d.decodePath(noteUse(&stdioOnly, v)) },
		"url":     func(v value) { config.URL = d.decodeURL(v) },
		"headers": func(v value) { config.Headers = d.decodeStringMap(noteUse(&httpOnly, v), isValidHeader) },
		"tools":   func(v value) { config.Tools = d.decodeAllowList(v) },
		"excludeTools": func(v value) {
			config.ExcludedTools = append(config.ExcludedTools, d.decodeItems(v, d.decodeToolPattern)...)
		},
		"trusted":      func(v value) { trustedLists = append(trustedLists, v) },
		"required":     func(v value) { config.Required = d.decodeBoolean(v) },
		"timeout":      func(v value) { config.Timeout = d.decodeServerTimeout(v) },
		"startTimeout": func(v value) { config.StartTimeout = d.decodeServerTimeout(v) },
		"disabled":     ignoreValue,
		"enabled":      ignoreValue,
	}
	d.decodeFieldsWithAliases(e.value, fields, serverKeyAliases, ignoredServerKeys)
	switch {
	case (config.Command == "") == (config.URL == ""):
		d.recordError(e.keyValue(), "give either command, for a stdio server, or url, for an HTTP one")
	case config.URL != "" && stdioOnly.Node != nil:
		d.recordError(stdioOnly, "goes with command, not with url")
	case config.Command != "" && httpOnly.Node != nil:
		d.recordError(httpOnly, "goes with url, not with command")
	case config.Command != "":
		d.completeProcess(&config, args, envFile)
	}
	if transport.Node != nil {
		config.IsSSE = d.decodeTransport(transport, config) == "sse"
	}
	for _, trusted := range trustedLists {
		config.Trusted = append(config.Trusted, d.decodeTrusted(trusted, config.Tools)...)
	}
	return config
}

// completeProcess sets what depends on several keys of a stdio server. args and envFile may have no Node.
func (d *decoder) completeProcess(config *mcp.Config, args, envFile value) {
	if config.Dir == "" {
		config.Dir = d.dir
	}
	if filepath.Base(config.Command) != config.Command { // a bare name is left to PATH
		config.Command = resolvePath(config.Dir, config.Command)
	}
	if envFile.Node != nil {
		env := d.readEnvFile(envFile)
		maps.Copy(env, config.Env)
		config.Env = env
	}
	if args.Node == nil {
		return
	}
	lookUpVariable := func(name string) (string, bool) {
		text, isSet := config.Env[name]
		if isSet {
			return text, true
		}
		if text, isSet = os.LookupEnv(name); isSet {
			if config.Variables == nil {
				config.Variables = map[string]string{}
			}
			config.Variables[name] = text
		}
		return text, isSet
	}
	config.Args = d.decodeItems(args, func(v value) string { return d.expandVariables(v, lookUpVariable) })
}

func (d *decoder) decodeTransport(v value, config mcp.Config) string {
	transport := transports[normalizeWord(d.decodeText(v))]
	switch {
	case transport == "":
		d.recordError(v, "must be stdio, http or sse, not %q", v.Value)
	case transport == "stdio" && config.Command == "":
		d.recordError(v, "%s goes with command, not with url", v.Value)
	case transport != "stdio" && config.URL == "":
		d.recordError(v, "%s goes with url, not with command", v.Value)
	}
	return transport
}

func (d *decoder) decodeCommand(v value) string {
	d.decodeNonEmptyText(v)
	command := expandHome(strings.TrimSpace(d.expandVariables(v, os.LookupEnv)))
	if first, _, hasSpace := strings.Cut(command, " "); hasSpace && !strings.ContainsAny(first, `/\`) {
		if _, err := os.Stat(filepath.Join(d.dir, command)); err != nil {
			d.recordError(v, "no shell runs this; write command: %s and put the rest in args", first)
		}
	}
	return command
}

// decodePath takes a relative path from the file's directory.
func (d *decoder) decodePath(v value) string {
	return resolvePath(d.dir, expandHome(d.expandVariables(v, os.LookupEnv)))
}

func resolvePath(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

// readEnvFile never quotes the file in an error, since it holds secrets.
func (d *decoder) readEnvFile(v value) map[string]string {
	data, err := readFile(d.decodePath(v))
	if err != nil {
		d.recordError(v, "%v", err)
	}
	env, err := godotenv.UnmarshalBytes(bytes.TrimPrefix(data, []byte("\uFEFF")))
	for name, text := range env {
		if !isValidVariable(name, text) {
			err = os.ErrInvalid
		}
	}
	if err != nil {
		d.recordError(v, "the file has a line that is not NAME=value")
		return map[string]string{}
	}
	return env
}

func (d *decoder) decodeAllowList(v value) []string {
	patterns := d.decodeItems(v, d.decodeToolPattern)
	if len(patterns) == 0 {
		d.recordError(v, "is empty; remove the key to allow every tool, or write disabled: true")
	}
	return patterns
}

func (d *decoder) decodeToolPattern(v value) string {
	pattern := d.decodeNonEmptyText(v)
	if _, err := path.Match(pattern, ""); err != nil {
		d.recordError(v, "%q is not a valid glob; write it like read_*", pattern)
	}
	return pattern
}

func (d *decoder) decodeTrusted(v value, allowed []string) []string {
	if !v.isList() {
		all, ok := v.parseBoolean()
		if !ok {
			d.recordError(v, "must be true, false or a list of tools, as in [search, read_*]")
		}
		if all {
			return []string{"*"}
		}
		return nil
	}
	return d.decodeItems(v, func(item value) string {
		name := d.decodeToolPattern(item)
		if len(allowed) > 0 && !mcp.IsGlob(name) && !mcp.MatchesAny(allowed, name) {
			d.recordError(item, "%q is not in this server's tools; %s", name, suggestChoice(name, allowed))
		}
		return name
	})
}

func (d *decoder) decodeStringMap(v value, valid func(name, text string) bool) map[string]string {
	settings := map[string]string{}
	for _, e := range d.decodeEntries(v) {
		d.rejectTruncatingComment(e.value, false)
		if e.value.isNull() && e.value.Value != "" { // null unsets it; no value at all is the empty text
			continue
		}
		settings[e.key] = d.expandVariables(e.value, os.LookupEnv)
		if !valid(e.key, settings[e.key]) {
			d.recordError(e.value, "the name or the value has a character that is not allowed there; look for a space or a line break")
		}
	}
	return settings
}

// decodeURL never quotes the value in an error, since it may hold a secret.
func (d *decoder) decodeURL(v value) string {
	text := strings.TrimSpace(d.expandVariables(v, os.LookupEnv))
	if u, err := url.Parse(text); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		d.recordError(v, "must be an http or https address, such as http://127.0.0.1:3001/mcp")
	}
	return text
}

func isValidVariable(name, text string) bool {
	return name != "" && !strings.ContainsAny(name, "=\x00") && !strings.Contains(text, "\x00")
}

func isValidHeader(name, text string) bool {
	return httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(text)
}
