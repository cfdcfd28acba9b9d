package sessions

import "hearth/internal/storage"

// scope selects one session, all of one owner's if id is empty, or everything.
type scope struct {
	owner, id    string
	isEverything bool
}

var everything = scope{isEverything: true}

func newSessionScope(key storage.Key) scope { return scope{owner: key.Owner, id: key.ID} }

func (s scope) contains(key storage.Key) bool {
	return s.isEverything || s.owner == key.Owner && (s.id == "" || s.id == key.ID)
}

func (s scope) overlaps(other scope) bool {
	return s.contains(other.toKey()) || other.contains(s.toKey())
}

func (s scope) toKey() storage.Key { return storage.Key{Owner: s.owner, ID: s.id} }
