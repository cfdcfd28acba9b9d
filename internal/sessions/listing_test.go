package sessions

import (
	"testing"

	"hearth/internal/apierror"
	"hearth/internal/storage"
)

func TestListingsOfOneOwnerDisplaceOnlyItsOwn(t *testing.T) {
	var cache listings
	otherToken := cache.issueToken(cache.begin("other"), 7)
	firstToken := cache.issueToken(cache.begin("heavy"), 1)
	for range 2 * maxListings {
		cache.recordMove(storage.Key{Owner: "heavy", ID: "a"}, 1)
		cache.issueToken(cache.begin("heavy"), 1)
	}
	assertEqual(t, "the listing count", len(cache.all), maxListings)
	_, cursor, err := cache.resume("other", otherToken)
	requireNoError(t, err)
	assertEqual(t, "the cursor", cursor, 7)
	for _, token := range []uint64{firstToken, otherToken} {
		_, _, err = cache.resume("heavy", token)
		assertErrorCode(t, err, apierror.InvalidRequest)
	}
}

func TestMovesAreKeptOnlyForListings(t *testing.T) {
	var cache listings
	order := cache.begin("")
	cache.recordMove(storage.Key{Owner: "other", ID: "a"}, 1)
	assertEqual(t, "the moves of an owner without a listing", len(cache.moves), 0)
	for used := range int64(maxMoveCount) {
		cache.recordMove(newKey("a"), used+5)
	}
	positions, err := cache.findOriginalPositions(order)
	requireNoError(t, err)
	assertEqual(t, "the original position", positions["a"], 5)
	cache.recordMove(newKey("a"), 1)
	_, err = cache.findOriginalPositions(order)
	assertErrorCode(t, err, apierror.InvalidRequest)
	assertEqual(t, "the moves after the last listing has expired", len(cache.moves), 0)
}
