package sessions

import (
	"math/rand/v2"
	"slices"

	"hearth/internal/apierror"
	"hearth/internal/storage"
)

// listing fixes the order of an owner's sessions at the time of a client's first page.
// It holds no copy of that order: later pages undo the moves since firstMove.
type listing struct {
	id        uint64
	owner     string
	firstMove int
	// cursors has the storage.Header.Used of the last session of each page, and indexes the index of each.
	cursors []int64
	indexes map[int64]int
}

// move records that a session has left the position used in its owner's list.
type move struct {
	key  storage.Key
	used int64
}

const (
	// A page token is listing.id*maxPageCount + the index of its cursor, which has at most 18 digits.
	maxPageCount = 1e8
	maxListingID = 1e10 - 1

	// Beyond these limits, the oldest listings expire.
	maxListings    = 1024
	maxMoveCount   = 1 << 16
	maxCursorCount = 1 << 18
	// minOwnerListings is how many listings an owner has before its new ones displace its own, not another's.
	minOwnerListings = 8
)

var errPageTokenExpired = apierror.New(apierror.InvalidRequest, "pageToken is unknown or has expired. List again from the first page.")

// listings holds the latest listings and the moves that they need, both oldest first.
type listings struct {
	all          []*listing
	countByOwner map[string]int
	cursorCount  int
	moves        []move
	firstMove    int // the number of moves before moves[0]
}

// begin returns a listing of the present order.
func (l *listings) begin(owner string) *listing {
	nextMove := l.firstMove + len(l.moves)
	isCurrent := func(c *listing) bool { return c.owner == owner && c.firstMove == nextMove && len(c.cursors) > 0 }
	if index := slices.IndexFunc(l.all, isCurrent); index >= 0 {
		return l.all[index]
	}
	if len(l.all) == maxListings {
		l.remove(l.all[slices.IndexFunc(l.all, func(c *listing) bool { return c.owner == owner || l.countByOwner[owner] < minOwnerListings })])
	}
	if l.countByOwner == nil {
		l.countByOwner = map[string]int{}
	}
	added := &listing{id: 1 + rand.Uint64N(maxListingID), owner: owner, firstMove: nextMove, indexes: map[int64]int{}}
	l.all = append(l.all, added)
	l.countByOwner[owner]++
	return added
}

// resume returns the listing of a page token, and its cursor.
func (l *listings) resume(owner string, pageToken uint64) (*listing, int64, error) {
	index := slices.IndexFunc(l.all, func(c *listing) bool { return c.id == pageToken/maxPageCount && c.owner == owner })
	if index < 0 || pageToken%maxPageCount >= uint64(len(l.all[index].cursors)) {
		return nil, 0, errPageTokenExpired
	}
	return l.all[index], l.all[index].cursors[pageToken%maxPageCount], nil
}

// issueToken returns the token of the page that follows cursor.
func (l *listings) issueToken(target *listing, cursor int64) uint64 {
	index, found := target.indexes[cursor]
	if !found && slices.Contains(l.all, target) {
		index = len(target.cursors)
		target.cursors, target.indexes[cursor] = append(target.cursors, cursor), index
		l.cursorCount++
	}
	for l.cursorCount > maxCursorCount {
		l.remove(l.all[0])
	}
	return target.id*maxPageCount + uint64(index)
}

func (l *listings) remove(target *listing) {
	index := slices.Index(l.all, target)
	if index < 0 {
		return
	}
	l.all = slices.Delete(l.all, index, index+1)
	l.cursorCount -= len(target.cursors)
	l.countByOwner[target.owner]--
	if l.countByOwner[target.owner] == 0 {
		delete(l.countByOwner, target.owner)
	}
	if len(l.all) == 0 {
		*l = listings{firstMove: l.firstMove + len(l.moves)}
		return
	}
	l.moves, l.firstMove = l.moves[l.all[0].firstMove-l.firstMove:], l.all[0].firstMove
}

// recordMove is called before a session's position changes from used.
func (l *listings) recordMove(key storage.Key, used int64) {
	if l.countByOwner[key.Owner] == 0 {
		return
	}
	l.moves = append(l.moves, move{key, used})
	for len(l.moves) > maxMoveCount {
		l.remove(l.all[0])
	}
}

// forgetMoves is called when all sessions of owner are deleted.
func (l *listings) forgetMoves(owner string) {
	for i, recorded := range l.moves {
		if recorded.key.Owner == owner {
			l.moves[i] = move{}
		}
	}
}

// findOriginalPositions returns the position in target of each session id that has moved since.
func (l *listings) findOriginalPositions(target *listing) (map[string]int64, error) {
	if !slices.Contains(l.all, target) {
		return nil, errPageTokenExpired
	}
	positions := map[string]int64{}
	for _, recorded := range slices.Backward(l.moves[target.firstMove-l.firstMove:]) {
		if recorded.key.Owner == target.owner && recorded.key.ID != "" {
			positions[recorded.key.ID] = recorded.used
		}
	}
	return positions, nil
}
