package agentfile

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	variableReference = regexp.MustCompile(`\$?\$\{[^}]*\}?`)
	validReference    = regexp.MustCompile(`^\$\{(?:env:)?([A-Za-z_]\w*|/)(:-[^{]*)?\}$`)
)

// expandVariables replaces each ${NAME}, ${env:NAME} and ${NAME:-default} by way of lookUp. $${ stands for a literal ${.
func (d *decoder) expandVariables(v value, lookUp func(name string) (string, bool)) string {
	return variableReference.ReplaceAllStringFunc(d.decodeText(v), func(ref string) string {
		if strings.HasPrefix(ref, "$$") {
			return ref[1:]
		}
		if strings.HasPrefix(ref, "${input:") {
			d.recordError(v, "Hearth cannot prompt for %s; write ${NAME} and set that environment variable", ref)
			return ""
		}
		match := validReference.FindStringSubmatch(ref)
		if match == nil {
			d.recordError(v, "write ${NAME} or ${NAME:-default} for an environment variable, or $${ for a literal ${")
			return ""
		}
		text, isSet := lookUp(match[1])
		if !isSet {
			text, isSet = d.lookUpEditorVariable(match[1])
		}
		if defaultText, hasDefault := strings.CutPrefix(match[2], ":-"); hasDefault && text == "" {
			return defaultText
		}
		if !isSet {
			d.recordError(v, "the environment variable %s is not set; set it before starting Hearth", match[1])
		}
		return text
	})
}

// lookUpEditorVariable returns the variables that VS Code and Cursor predefine.
func (d *decoder) lookUpEditorVariable(name string) (string, bool) {
	workspace := d.dir
	if slices.Contains([]string{".vscode", ".cursor"}, filepath.Base(workspace)) {
		workspace = filepath.Dir(workspace)
	}
	switch name {
	case "workspaceFolder":
		return workspace, true
	case "workspaceFolderBasename":
		return filepath.Base(workspace), true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	case "userHome", "HOME": // Windows does not set HOME
		home, err := os.UserHomeDir()
		return home, err == nil
	}
	return "", false
}

// expandHome replaces the ~ that starts a path with the user's home directory.
func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/")) {
		return home + path[1:]
	}
	return path
}
