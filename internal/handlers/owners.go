package handlers

import (
	"context"
	"slices"
	"time"

	"hearth/api"
	"hearth/internal/auth"
)

func (s *server) CreateToken(_ context.Context, r api.CreateTokenRequestObject) (api.CreateTokenResponseObject, error) {
	agents := slices.Compact(slices.Sorted(slices.Values(valueOrZero(r.Body.Agents))))
	for _, name := range agents {
		if _, err := s.Agents.Lookup(name); err != nil {
			return nil, err
		}
	}
	token, secret, err := s.Auth.IssueToken(r.Body.Owner, agents, time.Duration(valueOrZero(r.Body.ExpiresIn))*time.Second)
	t := encodeToken(token)
	return api.CreateToken201JSONResponse{Id: t.Id, Token: secret, Owner: t.Owner, Agents: t.Agents, CreatedAt: t.CreatedAt, ExpiresAt: t.ExpiresAt}, err
}

func (s *server) ListTokens(_ context.Context, r api.ListTokensRequestObject) (api.ListTokensResponseObject, error) {
	return api.ListTokens200JSONResponse{Tokens: mapSlice(s.Auth.ListTokens(valueOrZero(r.Params.Owner)), encodeToken)}, nil
}

func (s *server) RevokeToken(_ context.Context, r api.RevokeTokenRequestObject) (api.RevokeTokenResponseObject, error) {
	return api.RevokeToken204Response{}, s.Auth.RevokeToken(r.Id)
}

// DeleteOwner revokes first, so that no request of the owner creates a session after the purge.
func (s *server) DeleteOwner(_ context.Context, r api.DeleteOwnerRequestObject) (api.DeleteOwnerResponseObject, error) {
	if err := auth.ValidateOwner(r.Owner); err != nil {
		return nil, err
	}
	if err := s.Auth.RevokeOwner(r.Owner); err != nil {
		return nil, err
	}
	return api.DeleteOwner204Response{}, s.Sessions.ForOwner(r.Owner).DeleteAllSessions()
}

func encodeToken(token auth.Token) api.Token {
	encoded := api.Token{Id: token.ID, Owner: token.Owner, CreatedAt: token.Created}
	if token.Agents != nil {
		encoded.Agents = &token.Agents
	}
	if !token.Expires.IsZero() {
		encoded.ExpiresAt = &token.Expires
	}
	return encoded
}
