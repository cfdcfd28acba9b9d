package main

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"hearth/internal/eval"
)

// Output tokens for each model call. An answer to an irrelevant question only has to show that it is not a call.
const (
	bfclMaxOutputTokens            = 256
	bfclIrrelevanceMaxOutputTokens = 96
)

type bfclEntry struct {
	ID        string          `json:"id"`
	Questions [][]bfclMessage `json:"question"`
	Functions []bfclFunction  `json:"function"`
	// GroundTruth has, for each call, the function's name and each parameter's possible values. "" permits omission.
	GroundTruth []map[string]map[string][]jsontext.Value `json:"ground_truth"`
}

type bfclMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type bfclFunction struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Parameters  jsontext.Value `json:"parameters"`
}

type object = map[string]any

// convertToFile returns a case file of one case.
func (e bfclEntry) convertToFile(category string) (_ *eval.File, err error) {
	if len(e.Questions) != 1 {
		return nil, fmt.Errorf("the entry has %d turns, expected 1", len(e.Questions))
	}
	testCase, functions := object{"name": e.ID, "tags": category}, slices.Clone(e.Functions)
	file := object{"cases": []object{testCase}, "tools": functions, "options": object{"maxOutputTokens": bfclMaxOutputTokens}}
	addMessages(e.Questions[0], file, testCase)
	var names []string
	for i, function := range functions {
		names = append(names, function.Name)
		if functions[i].Parameters, err = convertTypes(function.Parameters); err != nil {
			return nil, err
		}
	}
	switch {
	case strings.HasSuffix(category, "irrelevance"):
		file["options"] = object{"maxOutputTokens": bfclIrrelevanceMaxOutputTokens}
	case strings.HasSuffix(category, "relevance"):
		testCase["calls"], testCase["allow"] = object{"oneOf": names}, names
	default:
		if testCase["calls"], err = e.convertCalls(); err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	return eval.Parse("BFCL", data)
}

// addMessages makes system messages the instructions, and answered messages the history.
func addMessages(messages []bfclMessage, file, testCase object) {
	var history []object
	texts := map[string][]string{}
	for _, message := range messages {
		if message.Role != "assistant" {
			texts[message.Role] = append(texts[message.Role], message.Content)
			continue
		}
		history = append(history, object{"user": strings.Join(texts["user"], "\n\n"), "answer": message.Content})
		texts["user"] = nil
	}
	testCase["history"], testCase["user"] = history, strings.Join(texts["user"], "\n\n")
	if texts["system"] != nil {
		file["instructions"] = strings.Join(texts["system"], "\n\n")
	}
}

// convertCalls follows BFCL's checker: an argument must be both declared and among the possible answers.
func (e bfclEntry) convertCalls() (calls []object, err error) {
	for _, expected := range e.GroundTruth {
		for name, possibleValues := range expected {
			index := slices.IndexFunc(e.Functions, func(f bfclFunction) bool { return f.Name == name })
			var declared struct {
				Properties map[string]jsontext.Value `json:"properties"`
			}
			if index < 0 || json.Unmarshal(e.Functions[index].Parameters, &declared) != nil {
				return nil, fmt.Errorf("the expected function %q has no valid declaration", name)
			}
			args := object{}
			for parameter := range declared.Properties {
				args[parameter] = object{"$absent": true}
			}
			for parameter, values := range possibleValues {
				if declared.Properties[parameter] != nil {
					args[parameter] = convertPossibleValues(values, convertArgument)
				} else if !slices.ContainsFunc(values, isOmission) {
					return nil, fmt.Errorf("the expected parameter %q is not declared", parameter)
				}
			}
			calls = append(calls, object{"tool": name, "args": args})
		}
	}
	return calls, nil
}

func isOmission(value jsontext.Value) bool { return string(value) == `""` }

func convertPossibleValues(values []jsontext.Value, convertValue func(jsontext.Value) any) object {
	var matchers []any
	for _, value := range values {
		if matchers = append(matchers, convertValue(value)); isOmission(value) {
			matchers = append(matchers, object{"$absent": true}, []any{})
		}
	}
	return object{"$oneOf": matchers}
}

func convertArgument(value jsontext.Value) any {
	var items []jsontext.Value
	if value.Kind() != '[' || json.Unmarshal(value, &items) != nil {
		return convertItem(value)
	}
	matchers := make([]any, len(items))
	for i, item := range items {
		matchers[i] = convertItem(item)
	}
	return matchers
}

// convertItem converts an argument or an item of one. A dictionary's members are lists of possible values again.
func convertItem(value jsontext.Value) any {
	var members map[string][]jsontext.Value
	if value.Kind() != '{' || json.Unmarshal(value, &members) != nil {
		return convertScalar(value)
	}
	matchers := object{}
	for name, values := range members {
		matchers[name] = convertPossibleValues(values, convertScalar)
	}
	return matchers
}

func convertScalar(value jsontext.Value) any {
	if value.Kind() == '"' {
		return object{"$like": value}
	}
	return value
}

var schemaTypes = map[string]string{"dict": "object", "float": "number", "tuple": "array", "any": "string"}

// convertTypes replaces Python's type names with JSON Schema's, and keeps key order.
func convertTypes(schema jsontext.Value) (jsontext.Value, error) {
	var converted bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(bytes.NewReader(schema)), jsontext.NewEncoder(&converted)
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return converted.Bytes(), nil
		}
		if err != nil {
			return nil, err
		}
		if token.Kind() == '"' && decoder.StackPointer().LastToken() == "type" {
			token = jsontext.String(cmp.Or(schemaTypes[token.String()], token.String()))
		}
		if err := encoder.WriteToken(token); err != nil {
			return nil, err
		}
	}
}
