package agent

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/rawjson"
	"hearth/internal/tools"
	"hearth/internal/tools/schema"
)

// This file finds the arguments of a call that the model has invented. A value that
// occurs in the conversation is accepted. Any other may be derived, as 120 minutes
// is from "two hours", so the model is asked for it again with null as a choice.

const (
	// minNullProbability is the probability of null from which a value counts as invented.
	minNullProbability = 0.25
	// minIdentifierNullProbability is lower, since an identifier is rarely derived.
	minIdentifierNullProbability = 0.02
	// A required string of more words is text that the model was meant to compose.
	maxCheckedWords = 4
)

var identifierNamePattern = regexp.MustCompile(`(?i:(^|[_-])(id|uuid)s?)$|[a-z](Id|ID)s?$`)

type parameterKey struct{ tool, parameter string }

// callFault is a call with invented arguments.
type callFault struct {
	tool               *tools.Tool
	required, optional []string // the names of the invented arguments
	unused             []string // the optional parameters that the call does not have
}

// checkArguments returns the invented arguments of call, which is valid for tool.
func (r *turnRunner) checkArguments(ctx context.Context, state *stepState, sources *evidence, tool *tools.Tool, call conversation.Call) (callFault, error) {
	fault := callFault{tool: tool}
	var values map[string]jsontext.Value
	if err := json.Unmarshal(call.Args, &values); err != nil {
		return fault, nil //nolint:nilerr // validation reports it to the model
	}
	for _, parameter := range tool.Schema.Parameters() {
		value, isPresent := values[parameter.Name]
		if !isPresent {
			fault.unused = append(fault.unused, parameter.Name)
			continue
		}
		isSupported := sources.supportsValue
		if identifierNamePattern.MatchString(parameter.Name) && len(parameter.Enum) == 0 {
			isSupported = sources.supportsIdentifier
		} else if !parameter.Required {
			isSupported = sources.supportsPhrase
		}
		if !needsCheck(parameter, value) || isSupported(value) {
			continue
		}
		key := parameterKey{tool.Name, parameter.Name}
		if _, isKnown := state.isInvented[key]; !isKnown {
			isInvented, err := r.predictInvention(ctx, key, sources.supportsValue(value))
			if err != nil {
				return fault, err
			}
			state.isInvented[key] = isInvented
		}
		switch {
		case state.isInvented[key] && parameter.Required:
			fault.required = append(fault.required, parameter.Name)
		case state.isInvented[key]:
			fault.optional = append(fault.optional, parameter.Name)
		}
	}
	return fault, nil
}

// needsCheck reports whether the user must have given value.
func needsCheck(parameter schema.Parameter, value jsontext.Value) bool {
	switch {
	case equalJSON(value, parameter.Default):
		return false
	case !parameter.Required:
		return true
	case len(parameter.Enum) == 1, value.Kind() == 't', value.Kind() == 'f': // the request's verb decides
		return false
	default:
		return len(strings.Fields(string(value))) <= maxCheckedWords
	}
}

func equalJSON(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	exactNumbers := jsontext.CanonicalizeRawInts(false)
	return a.Canonicalize(exactNumbers) == nil && b.Canonicalize(exactNumbers) == nil && string(a) == string(b)
}

// predictInvention reports whether the model expects null for a parameter if it may write that
// for a value that it was not given. If the engine cannot predict, or the question exceeds the context,
// only an identifier whose words are not in the evidence counts as invented.
func (r *turnRunner) predictInvention(ctx context.Context, key parameterKey, isInEvidence bool) (bool, error) {
	isUnknownIdentifier := identifierNamePattern.MatchString(key.parameter) && !isInEvidence
	prompt := r.context.buildPrompt(r.context.window, r.current)
	question := fmt.Sprintf("Write the arguments of %s as JSON. Use null for any value that I did not give.", key.tool)
	prompt.Contents = append(prompt.Contents, conversation.NewTextContent(conversation.User, question))

	probabilities, err := r.predictNextToken(ctx, prompt, fmt.Sprintf("{%s:", rawjson.Quote(key.parameter)), purposeArgumentCheck)
	if errors.Is(err, errors.ErrUnsupported) || apierror.Is(err, apierror.ContextOverflow) {
		return isUnknownIdentifier, nil
	}
	if err != nil {
		return false, err
	}
	nullProbability := probabilities[" null"] + probabilities["null"]
	return nullProbability >= minNullProbability || isUnknownIdentifier && nullProbability >= minIdentifierNullProbability, nil
}
