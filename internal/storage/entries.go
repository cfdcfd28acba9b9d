package storage

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"

	"hearth/internal/conversation"
)

// storedEntry is the stored form of a conversation.Content. Its JSON names are part of the schema.
type storedEntry struct {
	Role         conversation.Role         `json:"role"`
	TurnID       string                    `json:"turnId,omitzero"`
	Status       conversation.Outcome      `json:"status,omitzero"`
	FinishReason conversation.FinishReason `json:"finishReason,omitzero"`
	Error        *storedError              `json:"error,omitzero"`
	Parts        []storedPart              `json:"parts,omitzero"`
	Reasoning    string                    `json:"reasoning,omitzero"`
}

type storedError struct {
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

// storedPart holds a call's arguments and a response's body in Text, which preserves
// their exact bytes and so the prefix cache.
type storedPart struct {
	Type    string `json:"type"`
	Text    string `json:"text"`
	ID      string `json:"id,omitzero"`
	Name    string `json:"name,omitzero"`
	IsError bool   `json:"isError,omitzero"`
}

// MarshalEntries encodes entries for UnmarshalEntries, as a JSON array.
func MarshalEntries(entries ...conversation.Content) ([]byte, error) {
	stored := make([]storedEntry, len(entries))
	for i, c := range entries {
		stored[i] = storedEntry{c.Role, c.TurnID, c.Status, c.FinishReason, (*storedError)(c.Error), nil, c.Reasoning}
		for _, part := range c.Parts {
			encoded, err := encodePart(part)
			if err != nil {
				return nil, err
			}
			stored[i].Parts = append(stored[i].Parts, encoded)
		}
	}
	return json.Marshal(stored, jsontext.AllowInvalidUTF8(true))
}

// UnmarshalEntries decodes the result of MarshalEntries.
func UnmarshalEntries(data []byte) ([]conversation.Content, error) {
	var stored []storedEntry
	if json.Unmarshal(data, &stored) != nil { // the error may quote the conversation
		return nil, errors.New("a stored history entry is not valid JSON")
	}
	entries := make([]conversation.Content, len(stored))
	for i, s := range stored {
		entries[i] = conversation.Content{
			Role: s.Role, TurnID: s.TurnID, Status: s.Status, FinishReason: s.FinishReason,
			Error: (*conversation.TurnError)(s.Error), Reasoning: s.Reasoning,
		}
		for _, part := range s.Parts {
			decoded, err := decodePart(part)
			if err != nil {
				return nil, err
			}
			entries[i].Parts = append(entries[i].Parts, decoded)
		}
	}
	return entries, nil
}

func encodePart(part conversation.Part) (storedPart, error) {
	switch part := part.(type) {
	case conversation.Text:
		return storedPart{Type: "text", Text: string(part)}, nil
	case conversation.Call:
		return storedPart{Type: "call", Text: string(part.Args), ID: part.ID, Name: part.Name}, nil
	case conversation.Response:
		return storedPart{Type: "response", Text: string(part.Body), ID: part.ID, Name: part.Name, IsError: part.IsError}, nil
	}
	return storedPart{}, fmt.Errorf("a part of type %T has no stored form", part)
}

func decodePart(part storedPart) (conversation.Part, error) {
	switch part.Type {
	case "text":
		return conversation.Text(part.Text), nil
	case "call":
		return conversation.Call{ID: part.ID, Name: part.Name, Args: []byte(part.Text)}, nil
	case "response":
		return conversation.Response{ID: part.ID, Name: part.Name, Body: []byte(part.Text), IsError: part.IsError}, nil
	}
	return nil, fmt.Errorf("a stored history entry has a part of unknown type %.32q", part.Type)
}
