package sessions

import (
	"bytes"
	"cmp"
	"slices"
	"unsafe"

	"hearth/internal/agent"
	"hearth/internal/rawjson"
	"hearth/internal/tools"
)

// configuration is a session's own instructions and tools. It is immutable, and
// two configurations with the same allocation are equal.
type configuration struct {
	instructions *string // nil for the agent file's
	tools        []*tools.Tool
	allocation   *allocation
}

// merge returns c with the fields that setup gives, or c itself if they are equal.
func (c configuration) merge(setup Setup) configuration {
	changed := false
	if provided := setup.Instructions; provided != nil && (c.instructions == nil || *c.instructions != *provided) {
		c.instructions, changed = provided, true
	}
	if provided := setup.Tools; provided != nil && !slices.EqualFunc(c.tools, *provided, equalTools) {
		c.tools, changed = *provided, true
	}
	if changed {
		c.allocation = &allocation{bytes: measureTools(c.tools) + int64(len(*cmp.Or(c.instructions, new(""))))}
	}
	return c
}

func equalTools(a, b *tools.Tool) bool {
	return a.Name == b.Name && a.Description == b.Description && a.NeedsApproval == b.NeedsApproval && bytes.Equal(a.Parameters, b.Parameters)
}

// applyTo returns request as it would run with c.
func (c configuration) applyTo(request agent.Turn) agent.Turn {
	request.Instructions, request.Tools = c.instructions, c.tools
	return request
}

// totalBytes is the memory that c references, whether shared or not.
func (c configuration) totalBytes() int64 {
	if c.allocation == nil {
		return 0
	}
	return c.allocation.bytes
}

// measureExport bounds the bytes that c takes in an export.
func (c configuration) measureExport() int {
	const keyBytes = len(`{"description":"","name":"","needsApproval":true,"parameters":},`)
	size := rawjson.EncodedLen(*cmp.Or(c.instructions, new("")))
	for _, t := range c.tools {
		size += keyBytes + len(t.Name) + rawjson.EncodedLen(t.Description) + rawjson.EncodedLen(t.Parameters)
	}
	return size
}

func measureTools(declared []*tools.Tool) (size int64) {
	for _, t := range declared {
		size += int64(unsafe.Sizeof(*t)) + int64(len(t.Name)+len(t.Description)+len(t.Parameters)+t.Schema.Size())
	}
	return size
}
