package handlers

import (
	"cmp"
	"context"
	"net/http"
	"runtime"
	"runtime/debug"
	"strconv"

	"hearth/api"
	"hearth/internal/sessions"
)

func (s *server) GetOrCreateSession(ctx context.Context, r api.GetOrCreateSessionRequestObject) (api.GetOrCreateSessionResponseObject, error) {
	body := valueOrZero(r.Body)
	setup, err := decodeSetup(body)
	if err != nil {
		return nil, err
	}
	setup.Agent = s.selectImportAgent(body)
	snapshot, created, err := s.getSessions(ctx).OpenSession(ctx, r.Id, setup)
	if created {
		return newSessionResponse(http.StatusCreated, snapshot), err
	}
	return newSessionResponse(http.StatusOK, snapshot), err
}

func (s *server) UpdateSession(ctx context.Context, r api.UpdateSessionRequestObject) (api.UpdateSessionResponseObject, error) {
	setup := sessions.Setup{Title: r.Body.Title, Metadata: decodeMetadata(r.Body.Metadata), MustExist: true}
	snapshot, _, err := s.getSessions(ctx).OpenSession(ctx, r.Id, setup)
	return newSessionResponse(http.StatusOK, snapshot), err
}

func (s *server) GetSession(ctx context.Context, r api.GetSessionRequestObject) (api.GetSessionResponseObject, error) {
	snapshot, err := s.getSessions(ctx).GetSession(r.Id)
	return newSessionResponse(http.StatusOK, snapshot), err
}

func (s *server) ExportSession(ctx context.Context, r api.ExportSessionRequestObject) (api.ExportSessionResponseObject, error) {
	snapshot, err := s.getSessions(ctx).ExportSession(r.Id)
	return newExportResponse(snapshot), err
}

func (s *server) ListSessions(ctx context.Context, r api.ListSessionsRequestObject) (api.ListSessionsResponseObject, error) {
	request := sessions.ListRequest{PageSize: cmp.Or(valueOrZero(r.Params.PageSize), 100), Query: valueOrZero(r.Params.Q)}
	request.PageToken, _ = strconv.ParseUint(valueOrZero(r.Params.PageToken), 10, 64) // validated as digits, or absent and so 0
	page, nextPageToken, err := s.getSessions(ctx).ListSessions(request)
	if err != nil {
		return nil, err
	}
	list := api.ListSessions200JSONResponse{InstanceId: s.Sessions.InstanceID(), Sessions: mapSlice(page, encodeSummary)}
	if nextPageToken != 0 {
		list.NextPageToken = new(strconv.FormatUint(nextPageToken, 10))
	}
	return list, nil
}

func (s *server) PutDraft(ctx context.Context, r api.PutDraftRequestObject) (api.PutDraftResponseObject, error) {
	return api.PutDraft202Response{}, s.getSessions(ctx).SetDraft(r.Id, r.Body.Text)
}

func (s *server) ForkSession(ctx context.Context, r api.ForkSessionRequestObject) (api.ForkSessionResponseObject, error) {
	if err := sessions.ValidateID(r.Body.NewId); err != nil {
		return nil, err
	}
	snapshot, err := s.getSessions(ctx).ForkSession(r.Id, r.Body.NewId)
	return newSessionResponse(http.StatusCreated, snapshot), err
}

func (s *server) RewindSession(ctx context.Context, r api.RewindSessionRequestObject) (api.RewindSessionResponseObject, error) {
	snapshot, err := s.getSessions(ctx).RewindSession(r.Id, r.Body.TurnId)
	return newSessionResponse(http.StatusOK, snapshot), err
}

func (s *server) CloseSession(ctx context.Context, r api.CloseSessionRequestObject) (api.CloseSessionResponseObject, error) {
	return api.CloseSession202Response{}, s.getSessions(ctx).ReleaseSession(r.Id)
}

func (s *server) DeleteSession(ctx context.Context, r api.DeleteSessionRequestObject) (api.DeleteSessionResponseObject, error) {
	return api.DeleteSession204Response{}, s.getSessions(ctx).DeleteSession(r.Id)
}

func (s *server) ClearAllSessions(ctx context.Context, _ api.ClearAllSessionsRequestObject) (api.ClearAllSessionsResponseObject, error) {
	err := s.getSessions(ctx).DeleteAllSessions()
	if getCaller(ctx).grant.IsMain() { // a full collection slows every owner down
		freeOSMemory()
	}
	return api.ClearAllSessions204Response{}, err
}

// freeOSMemory returns unused heap to the operating system. It collects twice,
// because pooled buffers, which have held whole responses, outlive one collection.
func freeOSMemory() {
	runtime.GC()
	debug.FreeOSMemory()
}
