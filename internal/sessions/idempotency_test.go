package sessions

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/apierror"
)

func TestIdempotencyKeyIdentifiesOneTurn(t *testing.T) {
	var keys idempotencyKeys
	request := *NewIdempotency("a", "key", []byte("body"))
	assertTurnID := func(request Idempotency, expected string) {
		t.Helper()
		turnID, err := keys.findTurnID(request)
		requireNoError(t, err)
		assertEqual(t, "the turn id", turnID, expected)
	}
	assertEqual(t, "the first key created the session", keys.add(request, "t1", true), true)
	assertEqual(t, "a later key created the session", keys.add(*NewIdempotency("a", "later", nil), "t2", false), false)
	assertTurnID(request, "t1")
	assertTurnID(*NewIdempotency("b", "key", []byte("body")), "")
	_, err := keys.findTurnID(*NewIdempotency("a", "key", []byte("other")))
	assertErrorCode(t, err, apierror.KeyReused)

	keys.release("t1")
	assertTurnID(request, "")
	assertEqual(t, "the retried key created the session", keys.add(request, "t3", false), true)
}

func TestRetiredKeysAreBoundedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys idempotencyKeys
		for i := range maxRetiredKeys + 1 {
			keys.add(Idempotency{key: computeDigest([]byte(strconv.Itoa(i)))}, "t", false)
		}
		var retired retiredKeys
		retired.add(keys)
		assertEqual(t, "the time until expiry", retired.removeExpired(), Retention)
		assertEqual(t, "contains the oldest key", retired.contains[keys.used[0].key], false)
		assertEqual(t, "contains the second key", retired.contains[keys.used[1].key], true)
		time.Sleep(Retention)
		assertEqual(t, "the expiry without keys", retired.removeExpired(), noExpiry)
		assertEqual(t, "the key count", len(retired.contains), 0)
	})
}
