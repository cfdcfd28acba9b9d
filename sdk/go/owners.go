package hearth

import (
	"context"

	"hearth/sdk/go/api"
)

// These methods require the main token.

// CreateToken issues a token that sees only the sessions of req.Owner. The
// server keeps only its hash, so no later call returns the secret.
func (c *Client) CreateToken(ctx context.Context, req api.TokenRequest) (api.IssuedToken, error) {
	return Decode[api.IssuedToken](c.REST.CreateToken(ctx, req))
}

// ListTokens returns the unexpired tokens of owner, or of every owner if that is "".
func (c *Client) ListTokens(ctx context.Context, owner string) ([]api.Token, error) {
	list, err := Decode[api.TokenList](c.REST.ListTokens(ctx, &api.ListTokensParams{Owner: nilIfEmpty(owner)}))
	return list.Tokens, err
}

// RevokeToken revokes the token with id and ends its streams. The owner's sessions stay.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return Discard(c.REST.RevokeToken(ctx, id))
}

// DeleteOwner returns once the owner's tokens and sessions are gone.
func (c *Client) DeleteOwner(ctx context.Context, owner string) error {
	return Discard(c.REST.DeleteOwner(ctx, owner))
}
