package sessions

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
)

func newID(prefix string) string { return prefix + strings.ToLower(rand.Text()[:15]) }

var idPattern = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,128}$`)

// ValidateID rejects an invalid session id.
func ValidateID(id string) error {
	if !idPattern.MatchString(id) || id == "." || id == ".." {
		return apierror.New(apierror.InvalidSessionID, `A session id is 1 to 128 of a-z, A-Z, 0-9, "_", "." and "-", and is not "." or "..".`)
	}
	return nil
}

// importHistory validates entries, and takes ownership of them.
func importHistory(entries []conversation.Content) (history, error) {
	if err := ValidateContents("history", entries); err != nil {
		return history{}, err
	}
	if err := assignTurnIDs(entries); err != nil {
		return history{}, err
	}
	imported := history{}.appendTurns(entries)
	if size := imported.size.exportedBytes; size > MaxHistoryBytes {
		return history{}, apierror.New(apierror.HistoryFull, "history takes %d bytes, and the limit is %d. Omit its oldest turns.", size, MaxHistoryBytes)
	}
	return imported, nil
}

func newEntryError(field string, index int, format string, args ...any) error {
	return apierror.New(apierror.InvalidHistory, "%s[%d]: %s.", field, index, fmt.Sprintf(format, args...))
}

// ValidateContents rejects entries that are not a conversation: each call must be
// the model's, and be answered by the entries right after it. field names them
// in errors.
func ValidateContents(field string, entries []conversation.Content) error {
	pending := map[string]string{} // the tool of each call that has no response yet
	for i, c := range entries {
		responseCount := 0
		for r := range conversation.FilterParts[conversation.Response](c) {
			if name, ok := pending[r.ID]; !ok || name != r.Name || c.Role != conversation.User {
				return newEntryError(field, i, "the response %q answers no pending call of that id and name; it belongs in a USER entry right after its call", r.ID)
			}
			delete(pending, r.ID)
			responseCount++
		}
		switch {
		case c.Role == conversation.User && len(c.Parts) == 0:
			return newEntryError(field, i, "a USER entry needs at least one part")
		case c.Role == conversation.User && (c.Status != "" || c.FinishReason != "" || c.Error != nil):
			return newEntryError(field, i, "only a MODEL entry has a status, finishReason or error")
		case responseCount > 0 && responseCount < len(c.Parts):
			return newEntryError(field, i, "give responses an entry of their own, without text or calls")
		case responseCount == 0 && len(pending) > 0:
			return newEntryError(field, i, "a call before this entry has no response; add one, if only an error")
		}
		for call := range conversation.FilterParts[conversation.Call](c) {
			if _, isDuplicate := pending[call.ID]; isDuplicate || c.Role != conversation.Model {
				return newEntryError(field, i, "the call %q must be in a MODEL entry, and have an id of its own", call.ID)
			}
			pending[call.ID] = call.Name
		}
	}
	if len(pending) > 0 {
		return newEntryError(field, len(entries)-1, "a call has no response; add one, if only an error")
	}
	return nil
}

// assignTurnIDs gives every entry of a validated history the id of its turn. A turn
// runs from one of the user's messages to the next.
func assignTurnIDs(entries []conversation.Content) error {
	seen := map[string]bool{}
	for start, end := 0, 0; start < len(entries); start = end {
		end = len(entries)
		if n := slices.IndexFunc(entries[start+1:], conversation.Content.IsMessage); n >= 0 {
			end = start + 1 + n
		}
		id := ""
		for i := start; i < end; i++ {
			if provided := entries[i].TurnID; id == "" {
				id = provided
			} else if provided != "" && provided != id {
				return newEntryError("history", i, "the turnId %q differs from its turn's, %q; make them agree, or omit them", provided, id)
			}
		}
		if seen[id] {
			return newEntryError("history", start, "an earlier turn has the turnId %q; give each message its own, or omit them", id)
		}
		if id == "" {
			id = newID("t")
		}
		seen[id] = true
		for i := start; i < end; i++ {
			entries[i].TurnID = id
		}
		if last := &entries[end-1]; last.Role == conversation.Model && last.Status == "" {
			last.Status = conversation.Completed
		}
	}
	return nil
}
