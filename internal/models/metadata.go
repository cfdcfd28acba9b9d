package models

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"

	gguf "github.com/gpustack/gguf-parser-go"
)

// Metadata is what Hearth needs to know about a model before it is loaded.
type Metadata struct {
	Name, Architecture, ChatTemplate string
	// ControlTokens (with the unknown token) and UserDefinedTokens are the texts
	// that the runtime tokenizes as one special token wherever they appear. Those
	// that are only white space are omitted.
	ControlTokens, UserDefinedTokens []string
	// SamplingKeys are the general.sampling keys that the file sets, such as "temp".
	SamplingKeys []string
	// MaxContextSize is the context size that the model was trained for, or 0.
	MaxContextSize int
	WeightBytes    int64
	// KVBytesPerToken is an upper estimate for an f16 KV cache; 0 for a model without attention.
	KVBytesPerToken int64
	// NeedsCheckpoints is set for recurrent and sliding-window models, whose KV
	// cache can be truncated only to a checkpoint.
	NeedsCheckpoints bool
}

// lastRead caches the metadata of one file, as each reload of a model would parse its vocabulary again.
var lastRead struct {
	mu       sync.Mutex // guards the rest
	file     fs.FileInfo
	metadata Metadata
}

// ReadMetadata reads a GGUF file's header and checks that the file is complete. The result's slices are read-only.
func ReadMetadata(path string) (Metadata, error) {
	file, err := os.Stat(path)
	if err != nil {
		return Metadata{}, fmt.Errorf("model: %w", err)
	}
	lastRead.mu.Lock()
	defer lastRead.mu.Unlock()
	if last := lastRead.file; last != nil && os.SameFile(last, file) && last.Size() == file.Size() && last.ModTime().Equal(file.ModTime()) {
		return lastRead.metadata, nil
	}
	metadata, err := parseMetadata(path)
	if err == nil {
		lastRead.file, lastRead.metadata = file, metadata
	}
	return metadata, err
}

func parseMetadata(path string) (m Metadata, err error) {
	defer func() { // the parser's accessors panic on a value of an unexpected type
		if cause := recover(); cause != nil {
			err = fmt.Errorf("model %s has invalid metadata: %v", path, cause)
		}
	}()
	file, err := gguf.ParseGGUFFile(path, gguf.UseMMap())
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return m, fmt.Errorf("model: %w", err)
	} else if errors.Is(err, gguf.ErrGGUFFileInvalidFormat) {
		return m, fmt.Errorf("model %s is not a GGUF file: give a GGUF file or a directory of safetensors", path)
	} else if err != nil {
		return m, fmt.Errorf("model %s is a truncated or corrupt GGUF file (%w): delete it and download it again", path, err)
	}
	values, a := file.Header.MetadataKV, file.Architecture()
	readString := func(key string) string {
		if value, found := values.Get(key); found {
			return value.ValueString()
		}
		return ""
	}
	m = Metadata{
		Name: readString("general.name"), Architecture: readString("general.architecture"), ChatTemplate: readString("tokenizer.chat_template"),
		MaxContextSize: int(min(a.MaximumContextLength, 1<<30)), WeightBytes: int64(file.ModelSize),
		NeedsCheckpoints: a.SSMConvolutionKernel > 0 || a.ShortConvLCache > 0 || a.RWKVHeadSize > 0 || a.AttentionSlidingWindow > 0,
	}
	const f16Bytes = 2
	for layer := range min(a.BlockCount, 1<<16) {
		headCount := a.AttentionHeadCountKV
		if layer < uint64(len(a.AttentionHeadCountKVs)) {
			headCount = a.AttentionHeadCountKVs[layer]
		}
		m.KVBytesPerToken += int64(min(headCount, 1<<16)) * int64(min(a.AttentionKeyLength+a.AttentionValueLength, 1<<16)) * f16Bytes
	}
	for _, value := range values {
		if key, found := strings.CutPrefix(value.Key, "general.sampling."); found {
			m.SamplingKeys = append(m.SamplingKeys, key)
		}
	}
	tokens, hasTokens := values.Get("tokenizer.ggml.tokens")
	if types, hasTypes := values.Get("tokenizer.ggml.token_type"); hasTokens && hasTypes {
		m.collectSpecialTokens(tokens.ValueArray().ValuesString(), gguf.ValuesNumeric[int](types.ValueArray()))
	}
	return m, nil
}

func (m *Metadata) collectSpecialTokens(tokens []string, types []int) {
	const unknown, control, userDefined = 2, 3, 4
	for id, token := range tokens[:min(len(tokens), len(types))] {
		switch {
		case strings.TrimSpace(token) == "":
		case types[id] == unknown, types[id] == control:
			m.ControlTokens = append(m.ControlTokens, token)
		case types[id] == userDefined:
			m.UserDefinedTokens = append(m.UserDefinedTokens, token)
		}
	}
}
