package sqlite

import (
	"encoding/json/v2"

	"github.com/ncruces/go-sqlite3"

	"hearth/internal/storage"
)

// PutToken implements storage.TokenRepository.
func (r *Repository) PutToken(token storage.Token) error {
	return r.commit(func(c *connection) error { return c.putToken(token) })
}

func (c *connection) putToken(token storage.Token) error {
	agents, err := json.Marshal(token.Agents, json.FormatNilSliceAsNull(true))
	if err != nil {
		return err
	}
	return c.execute(`INSERT OR REPLACE INTO tokens VALUES (?, ?, ?, ?, ?, ?)`, token.ID, token.Owner, token.Hash[:], agents, token.Created, token.Expires)
}

// ListTokens implements storage.TokenRepository.
func (r *Repository) ListTokens() ([]storage.Token, error) {
	return readValue(r, &r.reader, (*connection).listTokens)
}

func (c *connection) listTokens() (tokens []storage.Token, err error) {
	err = c.forEachRow(`SELECT id, owner, hash, agents, created, expires FROM tokens ORDER BY rowid`, nil, func(row *sqlite3.Stmt) error {
		token := storage.Token{ID: row.ColumnText(0), Owner: row.ColumnText(1), Created: scanTime(row, 4), Expires: scanTime(row, 5)}
		copy(token.Hash[:], row.ColumnRawBlob(2))
		err := json.Unmarshal(row.ColumnRawBlob(3), &token.Agents)
		tokens = append(tokens, token)
		return err
	})
	return tokens, err
}

// DeleteTokens implements storage.TokenRepository.
func (r *Repository) DeleteTokens(ids ...string) error {
	return r.erase(func(c *connection) error {
		for _, id := range ids {
			if err := c.execute(`DELETE FROM tokens WHERE id = ?`, id); err != nil {
				return err
			}
		}
		return nil
	})
}
