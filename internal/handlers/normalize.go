package handlers

import (
	"bytes"
	"encoding/json/jsontext"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// normalizeBody returns body in the contract's spelling: without optional properties
// that are null, with enum values in their declared case, and with integers
// written as digits. Values that schema does not describe, such as arguments,
// results, schemas and metadata, are copied. body must be valid JSON.
func normalizeBody(body []byte, schema *openapi3.SchemaRef) ([]byte, error) {
	var out bytes.Buffer
	n := normalizer{jsontext.NewDecoder(bytes.NewBuffer(body)), jsontext.NewEncoder(&out)}
	err := n.normalizeValue(schema)
	return out.Bytes(), err
}

type normalizer struct {
	dec *jsontext.Decoder
	enc *jsontext.Encoder
}

// normalizeValue copies one value. schema is nil for an unknown property.
func (n normalizer) normalizeValue(schema *openapi3.SchemaRef) error {
	kind := n.dec.PeekKind()
	switch {
	case kind == '{' && isClosedObject(schema):
		return n.copyMembers(jsontext.BeginObject, jsontext.EndObject, func() error { return n.normalizeProperty(schema.Value) })
	case kind == '[' && schema != nil && schema.Value.Items != nil:
		return n.copyMembers(jsontext.BeginArray, jsontext.EndArray, func() error { return n.normalizeValue(schema.Value.Items) })
	case (kind == '"' || kind == '0') && schema != nil:
		token, err := n.dec.ReadToken()
		if err != nil {
			return err
		}
		return n.enc.WriteToken(normalizeScalar(token, schema.Value))
	}
	value, err := n.dec.ReadValue()
	if err != nil {
		return err
	}
	return n.enc.WriteValue(value)
}

func (n normalizer) copyMembers(begin, end jsontext.Token, copyMember func() error) error {
	if err := n.enc.WriteToken(begin); err != nil {
		return err
	}
	if err := readMembers(n.dec, copyMember); err != nil {
		return err
	}
	return n.enc.WriteToken(end)
}

func (n normalizer) normalizeProperty(object *openapi3.Schema) error {
	token, err := n.dec.ReadToken()
	if err != nil {
		return err
	}
	name := token.String()
	property := object.Properties[name]
	if n.dec.PeekKind() == 'n' && property != nil && !property.Value.Nullable && !slices.Contains(object.Required, name) {
		return n.dec.SkipValue()
	}
	if err := n.enc.WriteToken(jsontext.String(name)); err != nil {
		return err
	}
	return n.normalizeValue(property)
}

func normalizeScalar(token jsontext.Token, schema *openapi3.Schema) jsontext.Token {
	if token.Kind() == '0' {
		if integer, ok := parseDecimalInteger(token.String(), schema); ok {
			return jsontext.Int(integer)
		}
		return token
	}
	for _, value := range schema.Enum {
		if declared, ok := value.(string); ok && strings.EqualFold(declared, strings.TrimSpace(token.String())) {
			return jsontext.String(declared)
		}
	}
	return token
}

// maxDecimalIntegerBytes bounds the cost of parsing a literal exactly.
const maxDecimalIntegerBytes = 64

// parseDecimalInteger reports whether schema is an integer's, and literal is an int64
// written with a fraction or an exponent, such as 64.0 or 1e3.
func parseDecimalInteger(literal string, schema *openapi3.Schema) (integer int64, ok bool) {
	if !strings.ContainsAny(literal, ".eE") || len(literal) > maxDecimalIntegerBytes || !schema.Type.Is(openapi3.TypeInteger) {
		return 0, false
	}
	if _, exponent, hasExponent := strings.Cut(strings.ToLower(literal), "e"); hasExponent {
		if _, err := strconv.ParseInt(exponent, 10, 8); err != nil { // big.Rat would compute the power
			return 0, false
		}
	}
	exact, ok := new(big.Rat).SetString(literal)
	if !ok || !exact.IsInt() || !exact.Num().IsInt64() {
		return 0, false
	}
	return exact.Num().Int64(), true
}
