package auth

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/apierror"
	"hearth/test/testutil"
)

const mainToken = "main-token"

// memoryStore is a storage.TokenRepository whose writes fail with err.
type memoryStore struct {
	tokens map[string]Token
	err    error
}

func newMemoryStore() *memoryStore { return &memoryStore{tokens: map[string]Token{}} }

func (s *memoryStore) ListTokens() ([]Token, error) {
	return slices.Collect(maps.Values(s.tokens)), nil
}

func (s *memoryStore) PutToken(token Token) error {
	if s.err == nil {
		s.tokens[token.ID] = token
	}
	return s.err
}

func (s *memoryStore) DeleteTokens(ids ...string) error {
	if s.err == nil {
		maps.DeleteFunc(s.tokens, func(id string, _ Token) bool { return slices.Contains(ids, id) })
	}
	return s.err
}

func issueToken(t *testing.T, a *Authenticator, owner string, lifetime time.Duration) (id, secret string) {
	t.Helper()
	token, secret, err := a.IssueToken(owner, []string{"shop"}, lifetime)
	testutil.RequireNoError(t, err)
	return token.ID, secret
}

func assertOwner(t *testing.T, a *Authenticator, secret, expected string) {
	t.Helper()
	if grant := a.Authenticate(secret); grant == nil || grant.Owner() != expected || grant.IsMain() != (expected == MainOwner) {
		t.Fatalf("the grant of %q is %+v, expected the owner %q", secret, grant, expected)
	}
}

func assertRejected(t *testing.T, a *Authenticator, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if a.Authenticate(secret) != nil {
			t.Fatalf("%q is accepted", secret)
		}
	}
}

func TestStoreKeepsTokensWithoutTheirSecrets(t *testing.T) {
	store := newMemoryStore()
	id, secret := issueToken(t, testutil.Must(New(mainToken, store))(t), "ann", 0)
	if stored := fmt.Sprintf("%s", store.tokens); strings.Contains(stored, strings.TrimPrefix(secret, secretPrefix)) {
		t.Errorf("the store has the secret: %q", stored)
	}
	restarted := testutil.Must(New(mainToken, store))(t)
	assertOwner(t, restarted, secret, "ann")
	assertOwner(t, restarted, mainToken, MainOwner)
	hash := store.tokens[id].Hash
	assertRejected(t, restarted, "", id, string(hash[:]), secret+"A", secret[:len(secret)-1])
	if grant := restarted.Authenticate(secret); !grant.AllowsAgent("shop") || grant.AllowsAgent("admin") {
		t.Errorf("the agents are %q, expected only shop", grant.Agents())
	}
}

func TestNoIssuedTokenHasTheMainOwner(t *testing.T) {
	a := testutil.Must(New(mainToken, nil))(t)
	for _, owner := range []string{MainOwner, " ", " ann", "a\x00", "a\u200b", "a\n", "\xff", ".", "..", strings.Repeat("a", maxOwnerBytes+1)} {
		if _, _, err := a.IssueToken(owner, nil, 0); !apierror.Is(err, apierror.InvalidRequest) {
			t.Errorf("owner %q: error = %v, expected invalid_request", owner, err)
		}
	}
	for _, owner := range []string{"main", "auth0|5f7c", "ann@example.org", "team/山田 太郎"} {
		_, secret := issueToken(t, a, owner, 0)
		assertOwner(t, a, secret, owner)
	}
}

func TestWithoutAMainTokenIssuedTokensKeepTheirOwners(t *testing.T) {
	store := newMemoryStore()
	_, secret := issueToken(t, testutil.Must(New(mainToken, store))(t), "ann", 0)
	a := testutil.Must(New("", store))(t)
	assertOwner(t, a, "", MainOwner)
	assertOwner(t, a, "none", MainOwner)
	assertOwner(t, a, secret, "ann")
	testutil.RequireNoError(t, a.RevokeOwner("ann"))
	assertRejected(t, a, secret)
	_, _, err := a.IssueToken("ann", nil, 0)
	testutil.AssertError(t, err, "--no-auth")
}

func TestExpiryEndsRequestsAndRemovesTheToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newMemoryStore()
		a := testutil.Must(New(mainToken, store))(t)
		id, secret := issueToken(t, a, "ann", time.Hour)
		grant, start := a.Authenticate(secret), time.Now()
		ctx, release := grant.BindContext(t.Context())
		defer release()
		<-ctx.Done()
		if elapsed := time.Since(start); elapsed != time.Hour {
			t.Errorf("the request ended after %v, expected 1h", elapsed)
		}
		testutil.AssertError(t, context.Cause(ctx), "expired")
		testutil.AssertError(t, grant.RunOperation(func() error { return nil }), "expired")
		assertRejected(t, a, secret)
		if listed := a.ListTokens(""); len(listed) != 0 {
			t.Errorf("the list has %v, expected no token", listed)
		}
		issueToken(t, a, "bob", 0)
		if _, isStored := store.tokens[id]; isStored {
			t.Error("the expired token is still stored")
		}
	})
}

func TestRevocationWaitsForRunningOperations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := testutil.Must(New(mainToken, nil))(t)
		id, secret := issueToken(t, a, "ann", 0)
		_, otherSecret := issueToken(t, a, "ann", 0)
		grant := a.Authenticate(secret)
		ctx, release := grant.BindContext(t.Context())
		defer release()
		var hasFinished bool
		go func() {
			_ = grant.RunOperation(func() error {
				<-ctx.Done()
				time.Sleep(time.Second)
				hasFinished = true
				return nil
			})
		}()
		synctest.Wait()
		testutil.RequireNoError(t, a.RevokeToken(id))
		if !hasFinished {
			t.Error("RevokeToken returned before the operation did")
		}
		testutil.AssertError(t, grant.RunOperation(func() error { return nil }), "revoked")
		assertRejected(t, a, secret)
		assertOwner(t, a, otherSecret, "ann")
	})
}

func TestFailedChangeKeepsTheTokens(t *testing.T) {
	store := newMemoryStore()
	a := testutil.Must(New(mainToken, store))(t)
	id, secret := issueToken(t, a, "ann", 0)
	testutil.AssertError(t, a.RevokeToken(secret), "secret")
	store.err = errors.New("disk failure")
	_, _, err := a.IssueToken("bob", nil, 0)
	testutil.AssertError(t, err, "disk failure")
	testutil.AssertError(t, a.RevokeToken(id), "disk failure")
	assertOwner(t, a, secret, "ann")
	if listed := a.ListTokens(""); len(listed) != 1 {
		t.Errorf("the list has %d tokens, expected 1", len(listed))
	}
}

func TestReloadRevokesTheTokensThatTheStoreLacks(t *testing.T) {
	store := newMemoryStore()
	a := testutil.Must(New(mainToken, store))(t)
	id, secret := issueToken(t, a, "ann", 0)
	_, keptSecret := issueToken(t, a, "bob", 0)
	ctx, release := a.Authenticate(secret).BindContext(t.Context())
	defer release()
	kept := a.Authenticate(keptSecret)
	delete(store.tokens, id)
	testutil.RequireNoError(t, a.Reload())
	<-ctx.Done()
	assertRejected(t, a, secret)
	testutil.RequireNoError(t, kept.RunOperation(func() error { return nil }))
}
