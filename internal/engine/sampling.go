package engine

import (
	"iter"
	"reflect"
	"strings"
)

// Sampling holds the sampling options; nil leaves the engine's default. This is
// their only mapping: the json tag is the name in the contract's Options schema,
// which has the range, and the chat tag lists the fields of a chat completion request.
type Sampling struct {
	Temperature     *float64 `json:"temperature" chat:"temperature"`
	TopP            *float64 `json:"topP" chat:"top_p"`
	TopK            *int     `json:"topK" chat:"top_k"`
	MinP            *float64 `json:"minP" chat:"min_p"`
	PresencePenalty *float64 `json:"presencePenalty" chat:"presence_penalty"`
	// llama.cpp and LM Studio read the first name, vLLM and SGLang the second.
	RepetitionPenalty *float64 `json:"repetitionPenalty" chat:"repeat_penalty,repetition_penalty"`
	Seed              *int     `json:"seed" chat:"seed"`
	MaxOutputTokens   *int     `json:"maxOutputTokens" chat:"max_tokens"`
	Stop              []string `json:"stop" chat:"stop"`
}

// WithDefaults returns s with its nil options taken from defaults.
func (s Sampling) WithDefaults(defaults Sampling) Sampling {
	options, fallbacks := reflect.ValueOf(&s).Elem(), reflect.ValueOf(&defaults).Elem()
	for i := range options.NumField() {
		if options.Field(i).IsNil() {
			options.Field(i).Set(fallbacks.Field(i))
		}
	}
	return s
}

// ChatFields yields the name and value of each chat completion field that s sets.
func (s Sampling) ChatFields() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for field, option := range reflect.ValueOf(s).Fields() {
			if option.IsNil() || option.Kind() == reflect.Slice && option.Len() == 0 {
				continue
			}
			for name := range strings.SplitSeq(field.Tag.Get("chat"), ",") {
				if !yield(name, reflect.Indirect(option).Interface()) {
					return
				}
			}
		}
	}
}
