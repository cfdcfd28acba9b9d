package agent

import (
	"cmp"

	"hearth/internal/engine"
)

// Options are the contract's Options; nil and "" leave the default.
type Options struct {
	engine.Sampling
	Thinking   *bool      `json:"thinking"`
	ToolChoice ToolChoice `json:"toolChoice"`
}

// ToolChoice overrides the model's choice of whether to call a tool.
type ToolChoice string

// The choices, besides leaving it to the model.
const (
	ToolRequired ToolChoice = "required"
	ToolNone     ToolChoice = "none"
)

// mergeDefaults returns o with its unset fields taken from base.
func (o Options) mergeDefaults(base Options) Options {
	o.Sampling, o.Thinking = o.WithDefaults(base.Sampling), cmp.Or(o.Thinking, base.Thinking)
	return o
}

func (o Options) isThinking() bool { return o.Thinking != nil && *o.Thinking }
