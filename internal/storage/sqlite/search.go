package sqlite

import (
	"cmp"
	"encoding/json/v2"
	"slices"

	"github.com/ncruces/go-sqlite3"

	"hearth/internal/conversation"
	"hearth/internal/search"
	"hearth/internal/storage"
)

// The cost of reading the index grows with the number of matches, and the cost of filling a page
// from the sessions themselves falls with it. So a search matches its candidates in order while enough
// of them match. When too few do, it narrows them with the index, by the prefix that seems rarest.
const (
	// A scan reads initialScanBytes of text, or narrowedScanBytes once it has used the index, plus scanBytesPerMatch.
	initialScanBytes  = 64 << 10
	narrowedScanBytes = 256 << 10
	scanBytesPerMatch = 8 << 10
	// sessionScanBytes is the cost of opening a session, as bytes of text.
	sessionScanBytes = 1 << 10
	// With at most maxSortedCandidates, sorting them is faster than reading the owner's sessions in order.
	maxSortedCandidates = 256
)

// sessionSearch collects one page of results, in descending order of Used.
type sessionSearch struct {
	connection *connection
	request    storage.ListRequest // UsedBefore advances with each session that is matched
	ownerID    int64
	prefixes   []*prefixEstimate // those that have not narrowed the candidates yet
	// candidates are session ids in ascending order, once isNarrowed is set. Until then every session is one.
	candidates []int64
	isNarrowed bool
	// remainingBytes is the budget of the current scan.
	remainingBytes int
	results        []storage.Summary
}

type prefixEstimate struct {
	search.Prefix
	sessionCount int // of the scanned sessions that have its term
}

func (c *connection) searchSessions(request storage.ListRequest) ([]storage.Summary, error) {
	ownerID, err := c.queryInt(`SELECT id FROM owners WHERE name = ?`, request.Owner)
	if err != nil || ownerID == 0 || request.Limit <= 0 {
		return nil, err
	}
	s := &sessionSearch{connection: c, request: request, ownerID: ownerID, remainingBytes: initialScanBytes}
	for _, prefix := range request.Query.ListPrefixes() {
		s.prefixes = append(s.prefixes, &prefixEstimate{Prefix: prefix})
	}
	for {
		isFinished, err := s.scanCandidates()
		if err != nil || isFinished {
			return s.results, err
		}
		if err := s.narrowCandidates(); err != nil {
			return nil, err
		}
	}
}

// scanCandidates matches candidates until the page is full or none is left, or else until the budget is spent.
func (s *sessionSearch) scanCandidates() (isFinished bool, err error) {
	sql, args := `SELECT id FROM sessions WHERE owner_id = ? AND used < ? ORDER BY used DESC`, []any{s.ownerID, s.request.UsedBefore}
	if s.request.ID != "" {
		sql, args = `SELECT id FROM sessions WHERE owner_id = ? AND used < ? AND name = ?`, append(args, s.request.ID)
	} else if s.isNarrowed && len(s.candidates) <= maxSortedCandidates {
		list, _ := json.Marshal(s.candidates) // integers always encode
		sql = `SELECT s.id FROM json_each(?3) j CROSS JOIN sessions s ON s.id = j.value WHERE owner_id = ?1 AND used < ?2 ORDER BY used DESC`
		args = append(args, string(list))
	}
	isFinished = true
	err = s.connection.forEachRow(sql, args, func(row *sqlite3.Stmt) error {
		id := row.ColumnInt64(0)
		if !s.isCandidate(id) {
			return nil
		}
		if s.remainingBytes <= 0 && len(s.prefixes) > 0 {
			isFinished = false
			return errStopRows
		}
		return s.matchSession(id)
	})
	return isFinished, err
}

func (s *sessionSearch) isCandidate(id int64) bool {
	_, found := slices.BinarySearch(s.candidates, id)
	return found || !s.isNarrowed
}

func (s *sessionSearch) narrowCandidates() error {
	slices.SortStableFunc(s.prefixes, func(a, b *prefixEstimate) int {
		return cmp.Or(cmp.Compare(a.sessionCount, b.sessionCount), cmp.Compare(len(b.Text), len(a.Text)))
	})
	ids, err := s.connection.findSessionsWithPrefix(s.ownerID, s.prefixes[0].Text)
	s.candidates = slices.DeleteFunc(ids, func(id int64) bool { return !s.isCandidate(id) })
	s.prefixes, s.isNarrowed, s.remainingBytes = s.prefixes[1:], true, narrowedScanBytes
	return err
}

// matchSession adds a session to the results if it matches. It returns errStopRows once the page is full.
func (s *sessionSearch) matchSession(id int64) error {
	summaries, err := queryRows(s.connection, scanSummary, `SELECT `+summaryColumns+` FROM sessions WHERE id = ?`, id)
	if err != nil || len(summaries) == 0 {
		return err
	}
	summary, matcher := summaries[0], s.request.Query.NewMatcher()
	s.request.UsedBefore = summary.Used
	s.remainingBytes -= sessionScanBytes
	if isFinal := matcher.AddText(summary.Title); !isFinal {
		err = s.connection.forEachEntry(sessionRow{id: id}, func(entry conversation.Content) error {
			s.remainingBytes -= entry.Size()
			if matcher.AddText(entry.Text()) {
				return errStopRows
			}
			return nil
		})
	}
	var matches bool
	if summary.Snippet, matches = matcher.Result(); matches {
		s.results = append(s.results, summary)
		s.remainingBytes += scanBytesPerMatch
	}
	for _, prefix := range s.prefixes {
		if matcher.HasFoundTerm(prefix.TermIndex) {
			prefix.sessionCount++
		}
	}
	if err == nil && len(s.results) == s.request.Limit {
		return errStopRows
	}
	return err
}
