package handlers

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"

	"github.com/getkin/kin-openapi/openapi3"
)

// errDecimalInteger marks a valid body that the generated types cannot decode until it is normalized.
var errDecimalInteger = errors.New("an integer is written with a fraction or an exponent")

// conformToSchema returns body, which must be valid JSON, if it matches schema. Only a
// body that does not match is normalized, and then validated again.
func conformToSchema(body []byte, schema *openapi3.SchemaRef) ([]byte, error) {
	if validateAgainstSchema(body, schema) == nil {
		return body, nil
	}
	normalized, err := normalizeBody(body, schema)
	if err != nil {
		return nil, err
	}
	return normalized, validateAgainstSchema(normalized, schema)
}

// validateAgainstSchema validates a pruned value, which has the same result as the whole
// body. Decoding all of it into maps can take fifty times its bytes.
func validateAgainstSchema(body []byte, schema *openapi3.SchemaRef) error {
	value, err := decodePrunedValue(jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true)), schema) // rawjson.Validate has rejected those
	if err != nil {
		return err
	}
	return schema.Value.VisitJSON(value)
}

func isClosedObject(schema *openapi3.SchemaRef) bool {
	if schema == nil {
		return false
	}
	allowsOthers := schema.Value.AdditionalProperties.Has
	return allowsOthers != nil && !*allowsOthers
}

// itemError is a mismatch within the array item at pointer.
type itemError struct {
	error
	pointer jsontext.Pointer
}

func (e itemError) Unwrap() error { return e.error }

// decodePrunedValue reads a value. An object or array whose members the schema does not
// describe, such as a tool's result, is returned empty.
func decodePrunedValue(dec *jsontext.Decoder, schema *openapi3.SchemaRef) (any, error) {
	switch kind := dec.PeekKind(); {
	case kind == '{' && isClosedObject(schema):
		return decodePrunedObject(dec, schema.Value)
	case kind == '{':
		return map[string]any{}, dec.SkipValue()
	case kind == '[' && schema != nil && schema.Value.Items != nil:
		return decodePrunedArray(dec, schema.Value)
	case kind == '[':
		return []any{}, dec.SkipValue()
	}
	token, err := dec.ReadToken()
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case '0':
		if schema != nil {
			if _, isDecimal := parseDecimalInteger(token.String(), schema.Value); isDecimal {
				return nil, errDecimalInteger
			}
		}
		return json.Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	}
	return nil, err
}

// decodePrunedObject keeps one unknown property, which is enough to fail validation.
func decodePrunedObject(dec *jsontext.Decoder, schema *openapi3.Schema) (any, error) {
	object, unknownCount := map[string]any{}, 0
	return object, readMembers(dec, func() error {
		token, err := dec.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		if schema.Properties[name] == nil {
			if unknownCount++; unknownCount > 1 {
				return dec.SkipValue()
			}
		}
		object[name], err = decodePrunedValue(dec, schema.Properties[name])
		return err
	})
}

// decodePrunedArray validates each item itself, and keeps only as many as are
// needed to validate the array's length.
func decodePrunedArray(dec *jsontext.Decoder, schema *openapi3.Schema) (any, error) {
	items, maxKept := []any{}, schema.MinItems
	if schema.MaxItems != nil {
		maxKept = *schema.MaxItems + 1
	}
	err := readMembers(dec, func() error {
		item, err := decodePrunedValue(dec, schema.Items)
		if err != nil {
			return err
		}
		if err := schema.Items.Value.VisitJSON(item); err != nil {
			return itemError{err, dec.StackPointer()}
		}
		if uint64(len(items)) < maxKept {
			items = append(items, item)
		}
		return nil
	})
	return items, err
}

// readMembers reads an object or array, calling read for each of its members.
func readMembers(dec *jsontext.Decoder, read func() error) error {
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != '}' && dec.PeekKind() != ']' {
		err = read()
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return err
}
