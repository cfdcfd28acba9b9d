package sqlite

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"
)

// busyTimeout bounds the wait for a lock that a backup holds while it opens or closes the database.
const busyTimeout = 10 * time.Second

// databaseFile locates a database and holds its key.
type databaseFile struct {
	path    string // absolute
	key     []byte
	vfsName string
}

func (f databaseFile) withPath(path string) databaseFile {
	f.path = path
	return f
}

func (f databaseFile) formatURI() string {
	path := url.URL{Path: filepath.ToSlash(f.path)}
	query := url.Values{"vfs": {f.vfsName}, "hexkey": {hex.EncodeToString(f.key)}}
	return "file:" + path.EscapedPath() + "?" + query.Encode()
}

// connection is an SQLite connection with its prepared statements. It is not safe for concurrent use.
type connection struct {
	*sqlite3.Conn
	statements map[string]*sqlite3.Stmt
	// canRewriteIndex lets a large delete use disk space to save time.
	canRewriteIndex bool
}

// connect opens f, which must exist. An empty file is a new database.
func (f databaseFile) connect() (*connection, error) {
	conn, err := sqlite3.OpenFlags(f.formatURI(), sqlite3.OPEN_READWRITE|sqlite3.OPEN_URI)
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, statements: map[string]*sqlite3.Stmt{}}
	if err := c.configure(); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *connection) configure() error {
	if err := errors.Join(fts5.Register(c.Conn), c.BusyTimeout(busyTimeout)); err != nil {
		return err
	}
	if _, err := c.FileControl("main", sqlite3.FCNTL_RESERVE_BYTES, checksumBytes); err != nil {
		return err
	}
	return c.Exec(`
		PRAGMA secure_delete = ON;
		PRAGMA synchronous = FULL;
		PRAGMA fullfsync = ON;
		PRAGMA cache_size = -1024;
		PRAGMA wal_autocheckpoint = 500;
		PRAGMA journal_size_limit = 4194304`)
}

// withConnection calls use with a connection of its own.
func (f databaseFile) withConnection(use func(*connection) error) error {
	c, err := f.connect()
	if err != nil {
		return err
	}
	err = use(c)
	return errors.Join(err, c.close())
}

func (c *connection) close() error {
	for _, statement := range c.statements {
		_ = statement.Close() // it repeats the error of the last step
	}
	return c.Close()
}

// errStopRows ends forEachRow early, without an error.
var errStopRows = errors.New("stop reading rows")

// forEachRow runs sql with args, and calls visit for each row. visit must not run the same sql.
func (c *connection) forEachRow(sql string, args []any, visit func(row *sqlite3.Stmt) error) error {
	statement, err := c.prepare(sql)
	if err != nil {
		return err
	}
	defer statement.ClearBindings() //nolint:errcheck // it cannot fail
	for i, arg := range args {
		if err := bindValue(statement, i+1, arg); err != nil {
			return err
		}
	}
	for err == nil && statement.Step() {
		err = visit(statement)
	}
	stepErr := statement.Reset()
	if err == nil || errors.Is(err, errStopRows) {
		return stepErr
	}
	return err
}

func (c *connection) prepare(sql string) (*sqlite3.Stmt, error) {
	if statement := c.statements[sql]; statement != nil {
		return statement, nil
	}
	statement, _, err := c.PrepareFlags(sql, sqlite3.PREPARE_PERSISTENT)
	if err == nil {
		c.statements[sql] = statement
	}
	return statement, err
}

func bindValue(statement *sqlite3.Stmt, index int, value any) error {
	switch value := value.(type) {
	case int:
		return statement.BindInt(index, value)
	case int64:
		return statement.BindInt64(index, value)
	case string:
		return statement.BindText(index, value)
	case []byte:
		return statement.BindBlob(index, value)
	case time.Time:
		return statement.BindText(index, value.Format(time.RFC3339Nano))
	}
	return fmt.Errorf("parameter %d has the unsupported type %T", index, value)
}

// execute runs sql with args, and ignores its rows.
func (c *connection) execute(sql string, args ...any) error {
	return c.forEachRow(sql, args, func(*sqlite3.Stmt) error { return nil })
}

// queryInt returns the first column of the last row of sql, or 0 if it has no row.
func (c *connection) queryInt(sql string, args ...any) (value int64, err error) {
	err = c.forEachRow(sql, args, func(row *sqlite3.Stmt) error {
		value = row.ColumnInt64(0)
		return nil
	})
	return value, err
}

// queryRows returns the result of scan for each row of sql.
func queryRows[T any](c *connection, scan func(*sqlite3.Stmt) T, sql string, args ...any) (rows []T, err error) {
	err = c.forEachRow(sql, args, func(row *sqlite3.Stmt) error {
		rows = append(rows, scan(row))
		return nil
	})
	return rows, err
}

func scanTime(row *sqlite3.Stmt, column int) time.Time {
	parsed, _ := time.Parse(time.RFC3339Nano, row.ColumnText(column)) // bindValue wrote it
	return parsed
}

// runTransaction commits the work of body, or rolls it back if body fails.
func (c *connection) runTransaction(body func(*connection) error) error {
	err := c.execute(`BEGIN`)
	if err == nil {
		err = body(c)
	}
	if err == nil {
		err = c.execute(`COMMIT`)
	}
	if err != nil && !c.GetAutocommit() {
		return errors.Join(err, c.execute(`ROLLBACK`))
	}
	return err
}
