package handlers

import (
	"context"
	"net/http"

	"hearth/api"
	"hearth/internal/engine"
	"hearth/internal/models"
)

func (s *server) GetStatus(ctx context.Context, _ api.GetStatusRequestObject) (api.GetStatusResponseObject, error) {
	c, owner := getCaller(ctx), s.getSessions(ctx)
	model, cache, stats := s.Agents.Engine().Status(), s.Agents.Engine().OwnerCacheStatus(c.grant.Owner()), owner.Stats()
	status := api.GetStatus200JSONResponse{
		Version: s.Version, InstanceId: s.Sessions.InstanceID(), Owner: nilIfZero(c.grant.Owner()),
		Model: api.ModelStatus{
			Name: model.Model, State: api.ModelStatusState(model.State), Error: nilIfZero(model.Error), Runtime: model.Runtime,
			ContextSize: model.ContextSize, SupportsTools: model.SupportsTools, Restarts: model.Restarts,
			Device: nilIfZero(model.Device), DeviceDescription: nilIfZero(model.DeviceDescription), DeviceWarning: nilIfZero(model.DeviceWarning),
		},
		Sessions: api.SessionsStatus{
			Count: stats.Count, MaxCount: stats.MaxCount, Bytes: stats.Bytes, MaxBytes: stats.MaxBytes,
			Turns: stats.Turns, QueuedTurns: stats.QueuedTurns, Readers: int(c.usage.readerCount.Load()), Evictions: stats.Evictions,
			Persistent: s.Sessions.IsPersistent(),
		},
		Cache:      api.CacheStatus{Bytes: cache.Bytes, MaxBytes: cache.MaxBytes, Snapshots: cache.Snapshots, WarmSessions: cache.WarmSessions},
		McpServers: []api.McpServerStatus{},
	}
	if model.ContextSizePending {
		status.Model.ContextSize = min(model.ContextSize, models.MinAutoContextSize)
	}
	if d := model.Download; model.State == engine.StateDownloading {
		status.Model.Download = &api.Download{What: d.What, Done: d.Done, Total: d.Total}
	}
	for _, described := range s.listAgents(c.grant) {
		status.McpServers = append(status.McpServers, described.McpServers...)
	}
	if status.Sessions.Persistent {
		// The status must stay readable when the database is not; every session route reports that failure.
		if storedCount, err := owner.CountStoredSessions(); err == nil {
			status.Sessions.StoredCount = &storedCount
		}
	}
	return status, nil
}

func (s *server) TrimMemory(ctx context.Context, r api.TrimMemoryRequestObject) (api.TrimMemoryResponseObject, error) {
	err := s.Sessions.TrimMemory(ctx, r.Body.Level == api.TrimRequestLevelModel)
	freeOSMemory()
	return api.TrimMemory204Response{}, err
}

func (s *server) GetHealth(context.Context, api.GetHealthRequestObject) (api.GetHealthResponseObject, error) {
	return api.GetHealth200JSONResponse{Status: "ok"}, nil
}

func (s *server) GetMetrics(context.Context, api.GetMetricsRequestObject) (api.GetMetricsResponseObject, error) {
	return responseFunc(func(w http.ResponseWriter) error {
		s.Metrics.ServeHTTP(w, &http.Request{}) // without Accept headers: the contract declares only the text format
		return nil
	}), nil
}

func (s *server) GetContract(context.Context, api.GetContractRequestObject) (api.GetContractResponseObject, error) {
	return api.GetContract200TextResponse(api.Contract), nil
}
