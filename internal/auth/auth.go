// Package auth maps bearer tokens to owners. The main token is configured; it
// issues and revokes the others, of which only SHA-256 hashes are kept.
package auth

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"hearth/internal/apierror"
	"hearth/internal/storage"
)

const (
	// MaxTokens bounds the unexpired tokens of all owners together.
	MaxTokens = 100_000
	// maxOwnerBytes fits an email address or an OpenID Connect subject.
	maxOwnerBytes = 255
	// secretPrefix starts every issued token, so that one is recognizable after its revocation.
	secretPrefix = "hearth_owner_"
	// cleanupInterval is the minimum time between two removals of expired tokens.
	cleanupInterval = time.Minute
)

// Token describes an issued token.
type Token = storage.Token

// Authenticator is safe for concurrent use.
type Authenticator struct {
	mainHash     [sha256.Size]byte
	hasMainToken bool
	mainGrant    *Grant
	store        storage.TokenRepository // nil if tokens end with the process

	// writeMu serializes changes, their store calls included, and guards nextCleanup.
	// It is acquired before mu.
	writeMu     sync.Mutex
	nextCleanup time.Time

	mu     sync.RWMutex // guards grants; never held across a store call
	grants map[[sha256.Size]byte]*Grant
}

// New returns an Authenticator with the tokens of store, which may be nil. If
// mainToken is empty, a request without an issued token acts as the main owner.
func New(mainToken string, store storage.TokenRepository) (*Authenticator, error) {
	a := &Authenticator{
		mainHash: hashSecret(mainToken), hasMainToken: mainToken != "", mainGrant: newGrant(Token{}),
		store: store, grants: map[[sha256.Size]byte]*Grant{},
	}
	return a, a.Reload()
}

// Reload makes the tokens those of the store, as after a restore. Those that it lacks are revoked.
func (a *Authenticator) Reload() error {
	if a.store == nil {
		return nil
	}
	a.writeMu.Lock()
	defer a.writeMu.Unlock()
	tokens, err := a.store.ListTokens()
	if err != nil {
		return fmt.Errorf("read the stored tokens: %w", err)
	}
	removed, grants := maps.Clone(a.grants), map[[sha256.Size]byte]*Grant{}
	for _, token := range tokens {
		if token.Owner == MainOwner {
			return fmt.Errorf("the stored token %q has no owner", token.ID)
		}
		if grants[token.Hash] = a.grants[token.Hash]; grants[token.Hash] == nil {
			grants[token.Hash] = newGrant(token)
		}
		delete(removed, token.Hash)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.grants = grants
	for _, grant := range removed {
		grant.revoke()
	}
	return nil
}

func hashSecret(secret string) [sha256.Size]byte { return sha256.Sum256([]byte(secret)) }

// Authenticate returns the grant of secret, or nil if it is unknown, revoked or expired.
func (a *Authenticator) Authenticate(secret string) *Grant {
	hash := hashSecret(secret)
	if a.hasMainToken && subtle.ConstantTimeCompare(hash[:], a.mainHash[:]) == 1 {
		return a.mainGrant
	}
	// Without a main token, issued tokens are still checked: otherwise their users would share the main owner's sessions.
	if !a.hasMainToken && !strings.HasPrefix(secret, secretPrefix) {
		return a.mainGrant
	}
	a.mu.RLock()
	grant := a.grants[hash]
	a.mu.RUnlock()
	if grant == nil || isExpired(grant.token, time.Now()) {
		return nil
	}
	return grant
}

// ValidateOwner rejects a name that is not usable as one segment of a URL path, or
// that differs invisibly from another. Names are compared byte for byte.
func ValidateOwner(owner string) error {
	isPrintable := utf8.ValidString(owner) && !strings.ContainsFunc(owner, func(r rune) bool { return !unicode.IsPrint(r) })
	if owner == MainOwner || owner == "." || owner == ".." || len(owner) > maxOwnerBytes || !isPrintable || strings.TrimSpace(owner) != owner {
		return apierror.New(apierror.InvalidRequest, `owner must be 1 to %d bytes of printable text, without leading or trailing spaces, and not "." or "..".`, maxOwnerBytes)
	}
	return nil
}

// IssueToken stores a new token and returns its secret, which is not kept. agents is
// nil for all agents, and lifetime is 0 for a token that never expires.
func (a *Authenticator) IssueToken(owner string, agents []string, lifetime time.Duration) (token Token, secret string, err error) {
	if !a.hasMainToken {
		return Token{}, "", apierror.New(apierror.Forbidden, "Hearth runs with --no-auth, so any client could issue itself a token for any owner. Start it with a main token.")
	}
	if err := ValidateOwner(owner); err != nil {
		return Token{}, "", err
	}
	secret = secretPrefix + rand.Text()
	// UTC drops the monotonic reading, so that the time during which the machine sleeps counts.
	now := time.Now().UTC().Truncate(time.Millisecond)
	token = Token{ID: "k" + strings.ToLower(rand.Text()[:16]), Owner: owner, Hash: hashSecret(secret), Agents: slices.Clone(agents), Created: now}
	if lifetime > 0 {
		token.Expires = now.Add(lifetime)
	}

	a.writeMu.Lock()
	defer a.writeMu.Unlock()
	if err := a.reserveCapacityLocked(now); err != nil {
		return Token{}, "", err
	}
	if a.store != nil {
		if err := a.store.PutToken(token); err != nil {
			return Token{}, "", err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.grants[token.Hash] = newGrant(token)
	return token, secret, nil
}

// reserveCapacityLocked removes expired tokens and enforces MaxTokens. It requires
// writeMu, under which grants does not change.
func (a *Authenticator) reserveCapacityLocked(now time.Time) error {
	if len(a.grants) >= MaxTokens || !now.Before(a.nextCleanup) {
		a.nextCleanup = now.Add(cleanupInterval)
		if err := a.removeGrantsLocked(a.findGrants(func(token Token) bool { return isExpired(token, now) })); err != nil {
			return err
		}
	}
	if len(a.grants) >= MaxTokens {
		return apierror.New(apierror.QueueFull, "The limit of %d tokens is reached. Revoke some, and give new ones an expiresIn.", MaxTokens)
	}
	return nil
}

// ListTokens returns the unexpired tokens of owner, or of every owner if that is empty, oldest first.
func (a *Authenticator) ListTokens(owner string) []Token {
	now := time.Now()
	var tokens []Token
	for _, grant := range a.findGrants(func(token Token) bool { return (owner == "" || token.Owner == owner) && !isExpired(token, now) }) {
		tokens = append(tokens, grant.token)
	}
	slices.SortFunc(tokens, func(a, b Token) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return tokens
}

// RevokeToken ends the requests of the token with id, and returns once none can change state.
// An unknown id is no error. If the store fails, the token stays valid.
func (a *Authenticator) RevokeToken(id string) error {
	if strings.HasPrefix(id, secretPrefix) { // success would suggest that the token is revoked
		return apierror.New(apierror.InvalidRequest, "id is a token's secret. Send the id that POST /tokens returned, or that GET /tokens lists.")
	}
	return a.revokeTokens(func(token Token) bool { return token.ID == id })
}

// RevokeOwner is RevokeToken for every token of owner.
func (a *Authenticator) RevokeOwner(owner string) error {
	return a.revokeTokens(func(token Token) bool { return token.Owner == owner })
}

func (a *Authenticator) revokeTokens(matches func(Token) bool) error {
	a.writeMu.Lock()
	grants := a.findGrants(matches)
	err := a.removeGrantsLocked(grants)
	a.writeMu.Unlock()
	if err != nil {
		return err
	}
	for _, grant := range grants {
		grant.operations.Wait()
	}
	return nil
}

func (a *Authenticator) findGrants(matches func(Token) bool) (found []*Grant) {
	a.mu.RLock()
	defer a.mu.RUnlock()
	for _, grant := range a.grants {
		if matches(grant.token) {
			found = append(found, grant)
		}
	}
	return found
}

// removeGrantsLocked deletes grants from the store, and then revokes them. It requires writeMu.
func (a *Authenticator) removeGrantsLocked(grants []*Grant) error {
	var err error
	if a.store != nil && len(grants) > 0 {
		ids := make([]string, len(grants))
		for i, grant := range grants {
			ids[i] = grant.token.ID
		}
		err = a.store.DeleteTokens(ids...)
	}
	if _, isDeleted := errors.AsType[storage.NotErasedError](err); err != nil && !isDeleted {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, grant := range grants {
		delete(a.grants, grant.token.Hash)
		grant.revoke()
	}
	return err
}
