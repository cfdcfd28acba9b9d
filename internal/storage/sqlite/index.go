package sqlite

import (
	"encoding/hex"
	"strconv"
	"strings"
	"unicode"

	"github.com/ncruces/go-sqlite3"

	"hearth/internal/search"
)

// formatTerm returns the index term of a token. Each owner has terms of its own, so that neither
// the results nor the cost of a search depend on other owners. FTS5 reads a term as one token.
func formatTerm(ownerID int64, token string) string {
	if first := rune(token[0]); first <= unicode.MaxASCII && !unicode.IsLetter(first) && !unicode.IsDigit(first) {
		token = "_" + hex.EncodeToString([]byte(token))
	}
	return strconv.FormatInt(ownerID, 36) + "_" + token
}

// maxKnownTermBytes bounds what an append reads of its session's terms.
const maxKnownTermBytes = 64 << 10

// readKnownTerms returns terms of a session's history. A later entry need not repeat them,
// because a search selects sessions, and history is only ever truncated from its end.
func (c *connection) readKnownTerms(session sessionRow) (map[string]bool, error) {
	known, readBytes := map[string]bool{}, 0
	const sql = `SELECT terms FROM documents WHERE rowid BETWEEN ? AND ? ORDER BY rowid`
	err := c.forEachRow(sql, []any{session.entryID(0), session.lastDocumentID()}, func(row *sqlite3.Stmt) error {
		terms := row.ColumnRawText(0)
		if readBytes += len(terms); readBytes > maxKnownTermBytes {
			return errStopRows
		}
		for term := range strings.SplitSeq(string(terms), " ") {
			known[term] = true
		}
		return nil
	})
	return known, err
}

// insertDocument indexes the terms of text that known lacks, and adds them to it.
func (c *connection) insertDocument(ownerID, documentID int64, text string, known map[string]bool) error {
	var terms []string
	for _, token := range search.ListTokens(text) {
		if term := formatTerm(ownerID, token); !known[term] {
			known[term] = true
			terms = append(terms, term)
		}
	}
	if len(terms) == 0 {
		return nil
	}
	return c.execute(`INSERT INTO documents (rowid, terms) VALUES (?, ?)`, documentID, strings.Join(terms, " "))
}

// findSessionsWithPrefix returns the ids of the sessions that have a token with prefix, in ascending order.
func (c *connection) findSessionsWithPrefix(ownerID int64, prefix string) (sessionIDs []int64, err error) {
	query := `"` + formatTerm(ownerID, prefix) + `"*`
	err = c.forEachRow(`SELECT rowid FROM documents WHERE documents MATCH ? ORDER BY rowid`, []any{query}, func(row *sqlite3.Stmt) error {
		if id := row.ColumnInt64(0) >> entryIndexBits; len(sessionIDs) == 0 || sessionIDs[len(sessionIDs)-1] != id {
			sessionIDs = append(sessionIDs, id)
		}
		return nil
	})
	return sessionIDs, err
}

// documentRange is an inclusive range of document ids.
type documentRange struct{ first, last int64 }

// Rewriting the index, whose cost follows the page count of the database, is faster than removing
// each posting once the documents have more than minBulkBytes, plus bulkBytesPerPage for each page.
const (
	minBulkBytes     = 16 << 10
	bulkBytesPerPage = 1
)

// deleteDocuments leaves no term of the documents in the index, unless another document has it.
func (c *connection) deleteDocuments(ranges ...documentRange) error {
	pageCount, err := c.queryInt(`PRAGMA page_count`)
	remainingBytes := minBulkBytes + bulkBytesPerPage*pageCount
	for i := 0; err == nil && c.canRewriteIndex && i < len(ranges); i++ {
		var size int64
		size, err = c.queryInt(`SELECT sum(octet_length(terms)) FROM documents WHERE rowid BETWEEN ? AND ?`, ranges[i].first, ranges[i].last)
		if remainingBytes -= size; err == nil && remainingBytes < 0 {
			return c.deleteDocumentsInBulk(ranges)
		}
	}
	if err != nil {
		return err
	}
	return c.deleteDocumentRows(ranges)
}

func (c *connection) deleteDocumentRows(ranges []documentRange) error {
	for _, ids := range ranges {
		if err := c.execute(`DELETE FROM documents WHERE rowid BETWEEN ? AND ?`, ids.first, ids.last); err != nil {
			return err
		}
	}
	return c.execute(`INSERT INTO documents (documents) VALUES ('flush')`)
}

// deleteDocumentsInBulk marks the documents as deleted, then rewrites the index without them.
func (c *connection) deleteDocumentsInBulk(ranges []documentRange) error {
	if err := c.Exec(`INSERT INTO documents (documents, rank) VALUES ('secure-delete', 0)`); err != nil {
		return err
	}
	if err := c.deleteDocumentRows(ranges); err != nil {
		return err
	}
	return c.Exec(`
		INSERT INTO documents (documents) VALUES ('optimize');
		INSERT INTO documents (documents, rank) VALUES ('secure-delete', 1)`)
}
