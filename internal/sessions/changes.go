package sessions

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"

	"hearth/internal/apierror"
	"hearth/internal/storage"
)

// changeSet is what the repository lacks of a session, apart from its header and new
// history entries. It is nil without a repository, and its methods then do nothing.
type changeSet struct {
	storedEntryCount int
	isTruncated      bool
	deletedStreams   []string
	records          []encodableRecord
}

// encodableRecord is a storage.Record before it is encoded. Its value is immutable.
type encodableRecord struct {
	stream string
	value  record
}

func (c *changeSet) appendRecord(stream string, value record) {
	if c != nil {
		c.records = append(c.records, encodableRecord{stream, value})
	}
}

func (c *changeSet) deleteStream(stream string) {
	if c != nil {
		c.deletedStreams = append(c.deletedStreams, stream)
		c.records = slices.DeleteFunc(c.records, func(r encodableRecord) bool { return r.stream == stream })
	}
}

func (c *changeSet) truncateHistory(length int) {
	if c != nil {
		c.storedEntryCount, c.isTruncated = min(c.storedEntryCount, length), true
	}
}

// encodableChange is a storage.Change whose JSON the writer encodes, so that Manager.mu is not held meanwhile.
type encodableChange struct {
	storage.Change
	state   storedState
	records []encodableRecord
}

func (c *encodableChange) encode() (storage.Change, error) {
	change := c.Change
	var err error
	if change.Header.State, err = encodeStoredValue(c.state); err != nil {
		return change, err
	}
	for _, r := range c.records {
		data, err := encodeStoredValue(r.value)
		if err != nil {
			return change, err
		}
		change.AppendRecords = append(change.AppendRecords, storage.Record{Stream: r.stream, Data: data})
	}
	return change, nil
}

func encodeStoredValue(value any) ([]byte, error) {
	data, err := json.Marshal(value, json.OmitZeroStructFields(true), jsontext.AllowInvalidUTF8(true))
	if err != nil { // it may quote the conversation
		return nil, apierror.New(apierror.StorageFailed, "The session cannot be encoded for storage.")
	}
	return data, nil
}

// wakeAtStartUp is the storage.Header.WakeAt of a session that has turns to recover after a crash.
const wakeAtStartUp = 1

// takeChange returns what the repository lacks of s, and empties s.changes.
func (s *session) takeChange() *encodableChange {
	unsaved := *s.changes
	*s.changes = changeSet{storedEntryCount: len(s.history.entries)}
	change := &encodableChange{records: unsaved.records, state: storedState{Epoch: s.key.Epoch, Title: s.labels.title, Window: s.window}}
	change.Key, change.DeleteStreams = s.storageKey(), unsaved.deletedStreams
	change.AppendHistory = slices.Clip(s.history.entries[unsaved.storedEntryCount:])
	change.Header = s.buildHeader()
	if unsaved.isTruncated {
		change.TruncateTo = &unsaved.storedEntryCount
	}
	return change
}

func (s *session) buildHeader() storage.Header {
	header := storage.Header{
		Agent: s.labels.agent, Title: s.getTitle(), Metadata: s.labels.metadata, TurnCount: s.history.size.turnCount,
		Created: s.created, Updated: s.updated, Used: s.used,
	}
	if len(s.queue) > 0 {
		header.WakeAt = wakeAtStartUp
		if first := s.queue[0]; first.isInterrupted {
			header.WakeAt = first.progress.Deadline.UnixNano()
		}
	}
	return header
}

// saveLocked submits what has changed in s. onDone may be nil; if there is nothing to write it is called at once.
func (m *Manager) saveLocked(s *session, onDone func(error)) *write {
	if s.changes == nil || s.state != sessionStored {
		if onDone != nil {
			onDone(nil)
		}
		return nil
	}
	return m.writer.submit(&write{scope: newSessionScope(s.storageKey()), change: s.takeChange(), onDone: onDone})
}
