package proc

import "os"

// CleanEnv returns the non-secret variables that a child process needs, plus those
// in extraNames. It is an allow list, so that a new token or setting cannot leak
// by omission. The result is never nil, for which exec would pass every variable.
func CleanEnv(extraNames ...string) []string {
	names := []string{
		"PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE", "TZ",
		// Windows
		"SystemRoot", "SystemDrive", "ComSpec", "PATHEXT", "TEMP", "TMP",
		"USERPROFILE", "APPDATA", "LOCALAPPDATA", "ProgramFiles", "ProgramData",
		// Android
		"ANDROID_ROOT", "ANDROID_DATA",
	}
	env := []string{}
	for _, name := range append(names, extraNames...) {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}
