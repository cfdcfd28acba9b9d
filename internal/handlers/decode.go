package handlers

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"hearth/api"
	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/rawjson"
	"hearth/internal/sessions"
	"hearth/internal/tools"
	"hearth/internal/tools/schema"
)

// This file turns validated requests into the inner packages' terms.

func valueOrZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func decodeContents(field string, in []api.Content) ([]conversation.Content, error) {
	out := make([]conversation.Content, len(in))
	for i, c := range in {
		out[i] = conversation.Content{
			Role: conversation.Role(c.Role), TurnID: valueOrZero(c.TurnId), Status: conversation.Outcome(valueOrZero(c.Status)),
			FinishReason: conversation.FinishReason(valueOrZero(c.FinishReason)), Error: (*conversation.TurnError)(c.Error),
			Parts: make([]conversation.Part, len(c.Parts)),
		}
		for j, p := range c.Parts {
			var raw json.RawMessage
			if call := p.FunctionCall; call != nil {
				raw = rawjson.Compact(call.Args)
				out[i].Parts[j] = conversation.Call{ID: call.CallId, Name: call.Name, Args: raw}
			} else if r := p.FunctionResponse; r != nil {
				raw = rawjson.Compact(r.Response)
				out[i].Parts[j] = conversation.Response{ID: r.CallId, Name: r.Name, Body: raw, IsError: valueOrZero(r.IsError)}
			} else {
				out[i].Parts[j] = conversation.Text(*p.Text)
				continue
			}
			if err := rawjson.Validate(raw, rawjson.MaxValueDepth); err != nil {
				return nil, apierror.New(apierror.InvalidHistory, "%s[%d].parts[%d] is %v.", field, i, j, err)
			}
		}
	}
	return out, nil
}

func decodeSetup(body api.SessionRequest) (sessions.Setup, error) {
	setup := sessions.Setup{
		Instructions: body.Instructions, Title: body.Title, Metadata: decodeMetadata(body.Metadata),
		Created: valueOrZero(body.CreatedAt), Updated: valueOrZero(body.UpdatedAt),
	}
	for _, timestamp := range []time.Time{setup.Created, setup.Updated} {
		if _, err := timestamp.MarshalText(); err != nil { // parsing accepts offsets that formatting rejects
			return setup, apierror.New(apierror.InvalidRequest, "createdAt and updatedAt must be RFC 3339 timestamps: %v.", err)
		}
	}
	if body.Tools != nil {
		declared, err := decodeTools(body.Tools)
		if err != nil {
			return setup, err
		}
		setup.Tools = &declared
	}
	if body.History != nil {
		history, err := decodeContents("history", *body.History)
		if err != nil {
			return setup, err
		}
		setup.History = &history
	}
	return setup, nil
}

func decodeMetadata(metadata json.RawMessage) *json.RawMessage {
	if metadata == nil {
		return nil
	}
	return &metadata
}

func decodeTools(in *api.Tools) ([]*tools.Tool, error) {
	if in == nil {
		return nil, nil
	}
	specs := make([]tools.Spec, len(*in))
	for i, t := range *in {
		specs[i] = tools.Spec{Name: t.Name, Description: valueOrZero(t.Description), Parameters: rawjson.Compact(t.Parameters), NeedsApproval: valueOrZero(t.NeedsApproval)}
	}
	declared, err := tools.Declare(specs)
	if err != nil {
		return nil, apierror.From(err, apierror.InvalidTool)
	}
	return declared, nil
}

func decodeMessage(text *string, parts *api.MessageParts) (conversation.Content, error) {
	if (text == nil) == (parts == nil) {
		return conversation.Content{}, apierror.New(apierror.InvalidRequest, `Send exactly one of "text" or "parts".`)
	}
	message := conversation.NewTextContent(conversation.User, valueOrZero(text))
	if parts != nil {
		message.Parts = make([]conversation.Part, len(*parts))
		for i, p := range *parts {
			if p.Text == nil {
				return message, apierror.New(apierror.InvalidRequest, "parts[%d] is not text. Post a tool's result to its turn's tool-results.", i)
			}
			message.Parts[i] = conversation.Text(*p.Text)
		}
	}
	if strings.TrimSpace(message.Text()) == "" {
		return message, apierror.New(apierror.InvalidRequest, "The message is empty or has only white space.")
	}
	return message, nil
}

// decodeTurnFields decodes the fields that every kind of turn has.
func decodeTurnFields(declared *api.Tools, options *api.Options, responseSchema json.RawMessage) (t agent.Turn, err error) {
	if options != nil { // both types have the contract's JSON names
		encoded, err := json.Marshal(options)
		if err = cmp.Or(err, json.Unmarshal(encoded, &t.Options)); err != nil {
			return t, err
		}
	}
	if t.TurnTools, err = decodeTools(declared); err != nil || responseSchema == nil {
		return t, err
	}
	if t.Schema, err = schema.Compile(rawjson.Compact(responseSchema)); err != nil {
		return t, apierror.New(apierror.InvalidSchema, "responseSchema: %v", err)
	}
	return t, nil
}

func decodeTurn(id string, key *string, body *api.TurnRequest) (r sessions.TurnRequest, err error) {
	r.IfBusy, r.MustExist, r.ReplaceTurnID = sessions.IfBusy(valueOrZero(body.IfBusy)), valueOrZero(body.MustExist), valueOrZero(body.ReplaceTurnId)
	r.Agent, r.RawSchema = valueOrZero(body.Agent), rawjson.Compact(body.ResponseSchema)
	if key != nil {
		// Re-encoding lets a retry differ in spacing and in the order of its fields.
		canonical, err := json.Marshal(body)
		if err != nil {
			return r, err
		}
		r.Idempotency = sessions.NewIdempotency(id, *key, canonical)
	}
	if r.Turn, err = decodeTurnFields(body.Tools, body.Options, body.ResponseSchema); err == nil {
		r.Message, err = decodeMessage(body.Text, body.Parts)
	}
	return r, err
}

func decodeSingleTurn(body *api.SingleTurnRequest) (agent.Turn, error) {
	t, err := decodeTurnFields(body.Tools, body.Options, body.ResponseSchema)
	if t.Instructions = body.Instructions; err == nil {
		t.Message, err = decodeMessage(body.Text, body.Parts)
	}
	return t, err
}

func decodeGenerate(body *api.GenerateRequest) (agent.Turn, error) {
	t, err := decodeTurnFields(body.Tools, body.Options, body.ResponseSchema)
	if err == nil && body.SessionId != nil {
		err = sessions.ValidateID(*body.SessionId)
	}
	if t.Instructions = body.Instructions; err == nil {
		t.History, err = decodeContents("contents", body.Contents)
	}
	if err == nil {
		err = sessions.ValidateContents("contents", t.History)
	}
	return t, err
}

func decodeAnswers(results []api.ToolResult) ([]agent.Answer, error) {
	answers := make([]agent.Answer, len(results))
	for i, r := range results {
		if r.Approved != nil && string(r.Response) == "null" { // generated clients send null for an omitted response
			r.Response = nil
		}
		isDenied := r.Approved != nil && !*r.Approved
		if r.Response == nil && r.Approved == nil || r.Response != nil && isDenied {
			return nil, apierror.New(apierror.InvalidRequest, `results[%d] needs either "response" or "approved".`, i)
		}
		answers[i] = agent.Answer{CallID: r.CallId, Approved: valueOrZero(r.Approved)}
		if r.Response != nil {
			if err := rawjson.Validate(r.Response, rawjson.MaxValueDepth); err != nil {
				return nil, apierror.New(apierror.InvalidRequest, "results[%d].response is %v.", i, err)
			}
			answers[i].Result = &tools.Result{Body: rawjson.Compact(r.Response), IsError: valueOrZero(r.IsError)}
		}
	}
	return answers, nil
}
