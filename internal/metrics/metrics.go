// Package metrics serves /metrics. No label takes its value from a request.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/sessions"
)

// Metrics is safe for concurrent use.
type Metrics struct {
	registry                                 *prometheus.Registry
	turns                                    *prometheus.CounterVec
	firstTokenSeconds                        prometheus.Histogram
	promptTokens, cachedTokens, outputTokens prometheus.Counter
}

// New returns metrics that have recorded no turn.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	newCounter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &Metrics{
		registry: registry,
		turns:    factory.NewCounterVec(prometheus.CounterOpts{Name: "hearth_turns_total", Help: "Turns that have ended, by outcome."}, []string{"outcome"}),
		firstTokenSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "hearth_first_token_seconds", Help: "Time from accepting a turn to the model's first output.",
			Buckets: prometheus.ExponentialBuckets(0.025, 2, 12),
		}),
		promptTokens: newCounter("hearth_prompt_tokens_total", "Tokens in prompts."),
		cachedTokens: newCounter("hearth_cached_tokens_total", "Tokens in prompts that were in the prefix cache."),
		outputTokens: newCounter("hearth_output_tokens_total", "Tokens generated."),
	}
	for _, outcome := range []conversation.Outcome{conversation.Completed, conversation.Cancelled, conversation.Failed} {
		m.turns.WithLabelValues(string(outcome))
	}
	return m
}

// RecordTurn counts a turn that has ended.
func (m *Metrics) RecordTurn(r sessions.TurnReport) {
	m.turns.WithLabelValues(string(r.Status)).Inc()
	if r.FirstOutput > 0 {
		m.firstTokenSeconds.Observe(r.FirstOutput.Seconds())
	}
	m.promptTokens.Add(float64(max(r.Usage.Prompt, 0)))
	m.cachedTokens.Add(float64(max(r.Usage.Cached, 0)))
	m.outputTokens.Add(float64(max(r.Usage.Output, 0)))
}

// RegisterCollectors adds the metrics that are read from the manager, the engine and the log at each scrape.
func (m *Metrics) RegisterCollectors(manager *sessions.Manager, e engine.Engine, countDroppedLogLines func() int64) {
	factory := promauto.With(m.registry)
	registerGauge := func(name, help string, read func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	registerCounter := func(name, help string, read func() float64) {
		factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, read)
	}
	registerGauge("hearth_sessions", "Sessions in memory.", func() float64 { return float64(manager.Stats().Count) })
	registerGauge("hearth_turns_in_progress", "Turns that have not ended.", func() float64 { return float64(manager.Stats().Turns) })
	registerGauge("hearth_turns_queued", "Turns that wait behind another of their session.", func() float64 { return float64(manager.Stats().QueuedTurns) })
	registerGauge("hearth_history_bytes", "Memory of sessions and event logs.", func() float64 { return float64(manager.Stats().Bytes) })
	registerGauge("hearth_cache_bytes", "Memory of KV cache snapshots.", func() float64 { return float64(e.Status().Cache.Bytes) })
	registerCounter("hearth_evictions_total", "Sessions evicted.", func() float64 { return float64(manager.Stats().Evictions) })
	registerCounter("hearth_log_lines_dropped_total", "Log lines dropped because stderr was not read.", func() float64 { return float64(countDroppedLogLines()) })
	registerCounter("hearth_runtime_restarts_total", "Unexpected exits of the runtime process.", func() float64 { return float64(e.Status().Restarts) })
}

// Handler serves the metrics to Prometheus.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}
