package sessions

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/search"
	"hearth/internal/storage"
)

// Summary is a session's entry in a list.
type Summary struct {
	ID, Agent, Title string
	Metadata         jsontext.Value // nil if it has none
	Snippet          string         // if there is a query
	Turns            int
	Busy             bool
	Created, Updated time.Time
}

// ListRequest selects a page of sessions.
type ListRequest struct {
	// PageToken is 0, or the nextPageToken of an earlier call with the same Query.
	PageToken uint64
	PageSize  int
	// Query, unless it is blank, is text to find in titles and messages.
	Query string
}

// ListSessions returns up to r.PageSize sessions, most recently used first. nextPageToken is 0 on the last page.
func (o Owner) ListSessions(r ListRequest) (page []Summary, nextPageToken uint64, err error) {
	m := o.m
	request := storage.ListRequest{Owner: o.name, Query: search.ParseQuery(r.Query), Limit: r.PageSize + 1}
	var order *listing
	m.lockWhenAvailable()
	if r.PageToken == 0 {
		order = m.listings.begin(o.name)
	} else {
		order, request.UsedBefore, err = m.listings.resume(o.name, r.PageToken)
	}
	m.mu.Unlock()
	if err != nil {
		return nil, 0, err
	}
	rows, err := o.readPage(order, request)

	m.mu.Lock()
	defer m.mu.Unlock()
	if len(rows) > r.PageSize {
		rows = rows[:r.PageSize]
		nextPageToken = m.listings.issueToken(order, rows[len(rows)-1].Used)
	} else if len(order.cursors) == 0 {
		m.listings.remove(order)
	}
	for _, row := range rows {
		page = append(page, Summary{row.ID, row.Agent, row.Title, row.Metadata, row.Snippet, row.TurnCount, row.WakeAt != 0, row.Created, row.Updated})
	}
	return page, nextPageToken, err
}

// readPage is listRows in the order of a listing. Each row's Used is its position in that order.
func (o Owner) readPage(order *listing, request storage.ListRequest) ([]storage.Summary, error) {
	candidates, moved, err := o.readUnmovedRows(order, request)
	if err != nil {
		return nil, err
	}
	for id, used := range moved {
		if request.UsedBefore == 0 || used < request.UsedBefore {
			candidates = append(candidates, storage.Summary{ID: id, Used: used})
		}
	}
	slices.SortFunc(candidates, func(a, b storage.Summary) int { return cmp.Compare(b.Used, a.Used) })
	var page []storage.Summary
	for _, row := range candidates {
		if position, hasMoved := moved[row.ID]; hasMoved {
			current, err := o.listRows(storage.ListRequest{Owner: o.name, ID: row.ID, Query: request.Query, Limit: 1})
			if err != nil {
				return nil, err
			}
			if len(current) == 0 {
				continue
			}
			row = current[0]
			row.Used = position
		}
		if page = append(page, row); len(page) == request.Limit {
			break
		}
	}
	return page, nil
}

// readUnmovedRows returns the first request.Limit rows, or more, that have not moved in order, and the positions of those that have.
func (o Owner) readUnmovedRows(order *listing, request storage.ListRequest) (rows []storage.Summary, moved map[string]int64, err error) {
	for {
		batch, err := o.listRows(request)
		if err != nil {
			return nil, nil, err
		}
		o.m.mu.Lock()
		moved, err = o.m.listings.findOriginalPositions(order)
		o.m.mu.Unlock()
		if err != nil {
			return nil, nil, err
		}
		rows = slices.DeleteFunc(append(rows, batch...), func(row storage.Summary) bool { return moved[row.ID] != 0 })
		if len(batch) < request.Limit || len(rows) >= request.Limit {
			return rows, moved, nil
		}
		request.UsedBefore = batch[len(batch)-1].Used
	}
}

// listRows is storage.SessionRepository.ListSessions, with or without a repository.
func (o Owner) listRows(request storage.ListRequest) (rows []storage.Summary, err error) {
	m := o.m
	if m.IsPersistent() {
		m.writer.findBarrier(scope{owner: o.name}).wait()
		return m.repository.ListSessions(request)
	}
	var histories [][]conversation.Content
	add := func(s *session) bool {
		if request.UsedBefore == 0 || s.used < request.UsedBefore {
			rows, histories = append(rows, storage.Summary{ID: s.id(), Header: s.buildHeader()}), append(histories, s.history.entries)
		}
		return len(rows) < request.Limit || !request.Query.IsEmpty()
	}
	m.mu.Lock()
	if request.ID == "" {
		m.lru.iterateSessions(o.name, add)
	} else if s := m.lru.get(storage.Key{Owner: o.name, ID: request.ID}); s != nil {
		add(s)
	}
	m.mu.Unlock()
	if request.Query.IsEmpty() {
		return rows, nil
	}
	var matches []storage.Summary
	for i := 0; i < len(rows) && len(matches) < request.Limit; i++ {
		if snippet, isMatch := request.Query.MatchSession(rows[i].Title, histories[i]); isMatch {
			rows[i].Snippet = snippet
			matches = append(matches, rows[i])
		}
	}
	return matches, nil
}

// CountStoredSessions returns the number of the owner's sessions, whether they are in memory or not.
func (o Owner) CountStoredSessions() (int, error) {
	if !o.m.IsPersistent() {
		return o.Stats().Count, nil
	}
	o.m.writer.findBarrier(scope{owner: o.name}).wait()
	return o.m.repository.CountSessions(o.name)
}
