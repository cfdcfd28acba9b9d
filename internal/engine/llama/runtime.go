package llama

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/marker"
	"hearth/internal/engine/openaichat"
	"hearth/internal/proc"
	"hearth/internal/rawjson"
)

var errPromptTooLong = errors.New("the prompt exceeds the context size")

// runtimeProcess is one llama-server process and its HTTP client.
//
// A request that changes a slot takes no context. Disconnecting would neither stop the work nor
// report its end, and it could then outlive an erase.
type runtimeProcess struct {
	process   *proc.Process
	client    openaichat.Client
	directory string
	socket    *socket
	transport snapshotTransport // nil if this system has none, or snapshots are disabled
	escaper   *marker.Escaper
	speed     speedEstimator

	build         string   // the runtime's version
	flags         []string // those that select the device and the KV cache's format
	configuration string   // see describeConfiguration
	onGPU         bool
	slotCount     int

	contextSize      int
	bytesPerToken    int64
	traits           templateTraits
	needsCheckpoints bool // recurrent or sliding-window: truncation needs a checkpoint
	// truncationRecomputes is set once a truncation has made the runtime recompute the whole prompt.
	// Each change to a draft might then do the same.
	truncationRecomputes atomic.Bool
	// fixedBytes is the observed part of a snapshot that does not grow with its tokens: a hybrid
	// model's recurrent state.
	fixedBytes atomic.Int64
}

func (c *runtimeProcess) doRequest(ctx context.Context, path string, body, response any) error {
	if err := c.checkSocket(); err != nil {
		return err
	}
	defer c.startWatchdog()()
	ctx, cancel := context.WithTimeoutCause(ctx, c.client.IdleTimeout, errRequestTimeout)
	defer cancel()
	return c.classifyError(ctx, c.client.DoJSON(ctx, path, body, response))
}

// checkSocket stops a runtime that can no longer be reached, so that the request
// goes to its replacement.
func (c *runtimeProcess) checkSocket() error {
	if !c.socket.isUnlinked() {
		return nil
	}
	c.process.Stop(0)
	return errClosed
}

// classifyError distinguishes an API error from a crashed runtime. A socket breaks before its
// process is reaped, so it waits for that, or the next turn would get the same dead process.
func (c *runtimeProcess) classifyError(ctx context.Context, err error) error {
	if c.isGPUFailure(ctx, err) {
		c.process.Stop(0)
		return apierror.New(apierror.EngineFailed, "The GPU failed, and Hearth is loading the model on the CPU. Send the message again.")
	}
	if !apierror.Is(err, apierror.EngineFailed) || ctx.Err() != nil || c.checkHealth(context.Background()) == nil {
		return err
	}
	c.process.Stop(0)
	return apierror.New(apierror.EngineFailed, "The runtime stopped, and Hearth is starting it again. Send the message again.")
}

var errRequestTimeout = apierror.New(apierror.EngineFailed, "The runtime did not respond within the timeout. Try again.")

// inspectModel reads the runtime's context size and probes its chat template.
func (c *runtimeProcess) inspectModel(ctx context.Context, model modelFile) error {
	var props struct {
		Settings struct {
			ContextSize int `json:"n_ctx"`
		} `json:"default_generation_settings"`
		Template string `json:"chat_template"`
		Caps     struct {
			Tools         bool `json:"supports_tools"`
			Calls         bool `json:"supports_tool_calls"`
			ParallelCalls bool `json:"supports_parallel_tool_calls"`
		} `json:"chat_template_caps"`
	}
	if err := c.doRequest(ctx, "/props", nil, &props); err != nil {
		return err
	}
	var err error
	if c.configuration, err = c.describeConfiguration(model.path); err != nil {
		return err
	}
	c.traits.supportsTools, c.traits.parallelCalls = props.Caps.Tools && props.Caps.Calls, props.Caps.ParallelCalls
	if parallel := model.profile.ParallelCalls; parallel != nil && model.templateOverride == model.profile.ChatTemplate {
		c.traits.parallelCalls = *parallel
	}
	if props.Settings.ContextSize > 0 { // the runtime caps it at what the model was trained for
		c.contextSize = min(c.contextSize, props.Settings.ContextSize)
	}
	return c.probeTemplate(ctx, props.Template, model)
}

func (c *runtimeProcess) applyTemplate(ctx context.Context, p engine.Prompt) (string, error) {
	return c.renderBody(ctx, c.buildBody(engine.Request{Prompt: p}))
}

func (c *runtimeProcess) renderBody(ctx context.Context, body openaichat.Body) (string, error) {
	var response struct{ Prompt string }
	err := c.doRequest(ctx, "/apply-template", body, &response)
	return response.Prompt, err
}

func (c *runtimeProcess) tokenize(ctx context.Context, text string) ([]int32, error) {
	var response struct{ Tokens []int32 }
	err := c.doRequest(ctx, "/tokenize", openaichat.Body{"content": text, "add_special": true, "parse_special": true}, &response)
	return response.Tokens, err
}

// tokenizePrompt returns the prompt tokens of a model call on p.
func (c *runtimeProcess) tokenizePrompt(ctx context.Context, p engine.Prompt) ([]int32, error) {
	text, err := c.applyTemplate(ctx, p)
	if err != nil {
		return nil, err
	}
	return c.tokenize(ctx, text)
}

// tokenizePrefix returns the tokens up to the next input after p: a tool result if p ends in a
// call, else the rest of a message that starts with draftPrefix.
func (c *runtimeProcess) tokenizePrefix(ctx context.Context, p engine.Prompt, draftPrefix string) ([]int32, error) {
	sentinel := rand.Text()
	next := conversation.NewTextContent(conversation.User, draftPrefix+sentinel)
	if n := len(p.Contents); n > 0 {
		if call, found := conversation.FindPart[conversation.Call](p.Contents[n-1]); found {
			next.Parts[0] = conversation.Response{ID: call.ID, Name: call.Name, Body: rawjson.Quote(sentinel)}
		}
	}
	p.Contents = append(slices.Clip(p.Contents), next)
	text, err := c.applyTemplate(ctx, p)
	if err != nil {
		return nil, err
	}
	text, _, _ = strings.Cut(text, sentinel)
	return c.tokenize(ctx, text)
}

func (c *runtimeProcess) checkContextSize(tokens []int32) error {
	if len(tokens) < c.contextSize {
		return nil
	}
	e := apierror.New(apierror.ContextOverflow, "The prompt has %d tokens, and the context size is %d.", len(tokens), c.contextSize)
	e.PromptTokens, e.ContextSize = len(tokens), c.contextSize
	return e
}

// prefill makes tokens the slot's contents and returns how many were cached.
func (c *runtimeProcess) prefill(slot int, tokens []int32) (cached int, err error) {
	var response struct{ Timings openaichat.Timings }
	body := openaichat.Body{"prompt": tokens, "n_predict": 0, "id_slot": slot, "temperature": 0, "response_fields": []string{"timings"}}
	if err := c.doRequest(context.Background(), "/completion", body, &response); err != nil {
		return 0, err
	}
	c.speed.recordPrefill(response.Timings)
	return response.Timings.CachedTokens, nil
}

// eraseSlot empties a slot. If the request fails, it kills the runtime, which has the same effect.
func (c *runtimeProcess) eraseSlot(slot int) {
	if c.doRequest(context.Background(), fmt.Sprintf("/slots/%d?action=erase", slot), openaichat.Body{}, nil) != nil {
		c.process.Stop(0)
	}
}

// metadataBytesPerToken is a token's id, position and sequence, and its share of the headers.
const metadataBytesPerToken = 32

// estimateSnapshotBytes is an upper estimate of the size of a snapshot of tokens tokens.
func (c *runtimeProcess) estimateSnapshotBytes(tokens int) int64 {
	return c.fixedBytes.Load() + int64(tokens)*(c.bytesPerToken+metadataBytesPerToken)
}

// estimateSnapshotTokens is the inverse of estimateSnapshotBytes.
func (c *runtimeProcess) estimateSnapshotTokens(size int64) int {
	return int(max(size-c.fixedBytes.Load(), 0) / (c.bytesPerToken + metadataBytesPerToken))
}

// saveSlot returns a slot's state and its size, or nil.
func (c *runtimeProcess) saveSlot(slot int) (*memFile, int64) {
	name := fmt.Sprint("slot", slot)
	file, err := c.transport.save(name, func() error { return c.transferSlot(slot, "save", name) })
	if err != nil || file.size == 0 {
		file.close()
		return nil, 0
	}
	return file, int64(file.size)
}

func (c *runtimeProcess) restoreSlot(slot int, file *memFile) error {
	name := fmt.Sprint("slot", slot)
	return c.transport.restore(name, file, func() error { return c.transferSlot(slot, "restore", name) })
}

// transferSlot makes the runtime save or restore the file name.
func (c *runtimeProcess) transferSlot(slot int, action, name string) error {
	err := c.doRequest(context.Background(), fmt.Sprintf("/slots/%d?action=%s", slot, action), openaichat.Body{"filename": name}, nil)
	if errors.Is(err, errRequestTimeout) {
		c.process.Stop(0) // once the transport has removed the name, it might write to disk
	}
	return err
}
