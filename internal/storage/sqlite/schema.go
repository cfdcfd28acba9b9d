package sqlite

import (
	_ "embed"
	"fmt"
)

//go:embed schema.sql
var initialSchema string

// migrations[n] upgrades a database from schema version n. A released element never changes.
var migrations = []string{initialSchema}

// readSchemaVersion returns the version of the database, unless it is newer than this program.
func (c *connection) readSchemaVersion() (int, error) {
	version, err := c.queryInt(`PRAGMA user_version`)
	if err == nil && version > int64(len(migrations)) {
		err = fmt.Errorf("%w (schema version %d, supported up to %d); upgrade Hearth", ErrNewerSchema, version, len(migrations))
	}
	return int(version), err
}

// migrateSchema upgrades the database in one transaction.
func (c *connection) migrateSchema() error {
	return c.runTransaction(func(c *connection) error {
		version, err := c.readSchemaVersion()
		for ; err == nil && version < len(migrations); version++ {
			err = c.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", migrations[version], version+1))
		}
		return err
	})
}
