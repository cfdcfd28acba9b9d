// Package rawjson inspects and edits JSON text without decoding it into Go
// values, which would lose key order and digits.
package rawjson

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
)

const (
	// MaxDepth is the maximum nesting depth of a request.
	MaxDepth = 64
	// MaxValueDepth is the maximum nesting depth of arguments and results. The rest of
	// MaxDepth is for the history around them, so that an export imports.
	MaxValueDepth = 56
)

// Validate returns an error unless data is exactly one JSON value in valid Unicode, with
// distinct keys and at most maxDepth levels.
func Validate(data []byte, maxDepth int) error {
	return readValue(jsontext.NewDecoder(bytes.NewBuffer(data)), maxDepth, func(jsontext.Token) error { return nil })
}

// readValue passes each token of dec's input to visit, with the checks of Validate.
func readValue(dec *jsontext.Decoder, maxDepth int, visit func(jsontext.Token) error) error {
	for {
		token, err := dec.ReadToken()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return fmt.Errorf("%w at byte %d", syntax.Err, syntax.ByteOffset)
		}
		if err != nil {
			return err
		}
		if dec.StackDepth() > maxDepth {
			return fmt.Errorf("nested deeper than %d levels", maxDepth)
		}
		if err := visit(token); err != nil {
			return err
		}
		if dec.StackDepth() == 0 {
			break
		}
	}
	end := dec.InputOffset()
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("more text follows the value that ends at byte %d", end)
	}
	return nil
}

// ErrTooLarge is returned by ReadCompact for input over its limit.
var ErrTooLarge = errors.New("the value exceeds the size limit")

// ReadCompact reads one value, with the checks of Validate, and returns it as Compact
// would. It returns ErrTooLarge as soon as the result exceeds maxBytes, or one
// token with the white space before it exceeds twice that.
func ReadCompact(source io.Reader, maxBytes int) ([]byte, error) {
	var out bytes.Buffer
	maxTokenBytes := 2 * int64(maxBytes)
	limited := &io.LimitedReader{R: source, N: maxTokenBytes}
	enc := jsontext.NewEncoder(&out)
	err := readValue(jsontext.NewDecoder(limited), MaxDepth, func(token jsontext.Token) error {
		limited.N = maxTokenBytes
		err := enc.WriteToken(token)
		if enc.OutputOffset() > int64(maxBytes) {
			return ErrTooLarge
		}
		return err
	})
	if limited.N == 0 {
		return nil, ErrTooLarge
	}
	return bytes.TrimSpace(out.Bytes()), err
}

// Compact returns data without white space and redundant escapes.
func Compact(data []byte) []byte {
	compact, err := jsontext.AppendFormat(nil, data, jsontext.AllowDuplicateNames(true))
	if err != nil {
		return data
	}
	return compact
}

// QuoteOverflowingNumbers returns data with each number beyond the range of a
// float64 written as a string. Many parsers, llama.cpp's among them, reject those.
func QuoteOverflowingNumbers(data []byte) []byte {
	return mapTokens(data, func(token jsontext.Token) jsontext.Token {
		if token.Kind() == '0' && OverflowsFloat64(token.String()) {
			return jsontext.String(token.String())
		}
		return token
	}, data)
}

// OverflowsFloat64 reports whether a number literal is beyond the range of a float64.
func OverflowsFloat64(literal string) bool {
	number, _ := strconv.ParseFloat(literal, 64) // infinite on overflow
	return math.IsInf(number, 0)
}

// MapStrings returns data with f applied to each key and string. The result is
// compact and has no redundant escapes, which is the form that a model reads best. Data that is not
// JSON is passed through f whole.
func MapStrings(data []byte, f func(string) string) []byte {
	mapped := mapTokens(data, func(token jsontext.Token) jsontext.Token {
		if token.Kind() == '"' {
			return jsontext.String(f(token.String()))
		}
		return token
	}, nil)
	if mapped == nil && len(bytes.TrimSpace(data)) > 0 {
		return []byte(f(string(data)))
	}
	return mapped
}

// mapTokens returns data, compact, with f applied to each token, or fallback if
// data is not JSON.
func mapTokens(data []byte, f func(jsontext.Token) jsontext.Token, fallback []byte) []byte {
	var out bytes.Buffer
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	enc := jsontext.NewEncoder(&out, jsontext.AllowDuplicateNames(true))
	for {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			return bytes.Clone(bytes.TrimSpace(out.Bytes())) // history must not hold the buffer's spare capacity
		}
		if err == nil {
			err = enc.WriteToken(f(token))
		}
		if err != nil {
			return fallback
		}
	}
}

// Quote returns s as a JSON string.
func Quote(s string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 is reported but still quoted
	return quoted
}

// EncodedLen is an upper bound on the bytes that encoding/json writes for s,
// as the inside of a string or as a raw value.
func EncodedLen[T ~string | ~[]byte](s T) int {
	n := len(s)
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\' || c == '\n' || c == '\r' || c == '\t':
			n++
		case c < ' ' || c == '<' || c == '>' || c == '&':
			n += 5
		case c == 0xE2 && i+2 < len(s) && s[i+1] == 0x80 && s[i+2]&^1 == 0xA8: // U+2028, U+2029
			n += 3
		}
	}
	return n
}
