package app

import "errors"

// ReplaceStorage calls install, which replaces the content of the repository, while no
// session is in use. It then reads the sessions and tokens again.
func (a *App) ReplaceStorage(install func() error) error {
	return a.Sessions.ReplaceStorage(func() error {
		err := install()
		return errors.Join(err, a.Auth.Reload())
	})
}
