package models

import (
	"encoding/binary"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"hearth/internal/install"
	"hearth/test/testutil"
)

// encodeGGUF lays out values as GGUF does. A plain int is 32 bits.
func encodeGGUF(values ...any) (data []byte) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			data = append(binary.LittleEndian.AppendUint64(data, uint64(len(value))), value...)
		case int:
			data = binary.LittleEndian.AppendUint32(data, uint32(value))
		case uint64:
			data = binary.LittleEndian.AppendUint64(data, value)
		case []byte:
			data = append(data, value...)
		}
	}
	return data
}

func buildSmallModel() []byte {
	const u32, i32, text, array, q8 = 4, 5, 8, 9, 8
	data := encodeGGUF([]byte("GGUF"), 3, uint64(1), uint64(11),
		"tokenizer.ggml.token_type", array, i32, uint64(5), 1, 3, 4, 4, 6,
		"general.architecture", text, "m",
		"general.sampling.top_k", i32, 20,
		"m.block_count", u32, 3,
		"m.context_length", u32, 8192,
		"m.ssm.conv_kernel", u32, 4,
		"m.embedding_length", u32, 256,
		"m.attention.head_count", u32, 8,
		"m.attention.head_count_kv", array, i32, uint64(3), 0, 2, 1,
		"m.attention.key_length", u32, 128,
		"tokenizer.ggml.tokens", array, text, uint64(5), "a", "<|end|>", "\n\n", "<think>", "<0x00>",
		"weights", 2, uint64(32), uint64(2), q8, uint64(0))
	return append(data, make([]byte, -len(data)&31+2*34)...)
}

func TestReadMetadata(t *testing.T) {
	path, model := filepath.Join(t.TempDir(), "m.gguf"), buildSmallModel()
	actual, err := ReadMetadata(writeFile(t, path, model))
	testutil.RequireNoError(t, err)
	expected := Metadata{
		Architecture: "m", ControlTokens: []string{"<|end|>"}, UserDefinedTokens: []string{"<think>"}, SamplingKeys: []string{"top_k"},
		MaxContextSize: 8192, WeightBytes: 68, KVBytesPerToken: (0 + 2 + 1) * (128 + 32) * 2, NeedsCheckpoints: true,
	}
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("got %+v, expected %+v", actual, expected)
	}
	_, err = ReadMetadata(writeFile(t, path, []byte("<!doctype html>")))
	testutil.AssertError(t, err, path, "not a GGUF")
	for length := len("GGUF"); length < len(model); length++ {
		_, err = ReadMetadata(writeFile(t, path, model[:length]))
		testutil.AssertError(t, err, "truncated")
	}
}

func TestProfileMatchesOnMetadata(t *testing.T) {
	published := Metadata{Architecture: "smollm3", Name: "My fine-tune", ChatTemplate: "Reasoning Mode: {{ tools }}"}
	profile := FindProfile(published)
	if !strings.Contains(profile.ChatTemplate, "message.tool_calls") || !slices.Equal(profile.RuntimeArgs(), []string{"--temp", "0.6", "--top-p", "0.95"}) {
		t.Errorf("SmolLM3 got %+v", profile)
	}
	published.ChatTemplate, published.SamplingKeys = "Reasoning Mode: {{ message.tool_calls }}", []string{"temp"}
	if profile = FindProfile(published); profile.ChatTemplate != "" || !slices.Equal(profile.RuntimeArgs(), []string{"--top-p", "0.95"}) {
		t.Errorf("a file with its own template and temperature got %+v", profile)
	}
	if args := FindProfile(Metadata{Architecture: "llama", Name: "MiniCPM5 2B"}).RuntimeArgs(); !slices.Equal(args, []string{"--min-p", "0"}) {
		t.Errorf("MiniCPM5 got %q", args)
	}
	if profile = FindProfile(Metadata{Architecture: "llama", Name: "Other"}); !reflect.DeepEqual(profile, Profile{}) {
		t.Errorf("an unknown model got %+v", profile)
	}
	for _, p := range profiles {
		if _, err := templateFiles.ReadFile("templates/" + p.ChatTemplate); p.ChatTemplate != "" && err != nil {
			t.Error(err)
		}
	}
}

func TestContextSizeAndMemoryCheck(t *testing.T) {
	const gib = 1 << 30
	model := Metadata{MaxContextSize: 65536, WeightBytes: 2 * gib, KVBytesPerToken: 73728}
	for _, c := range []struct {
		memory              Memory
		requested, expected Capacity
		fits                bool
	}{
		{Memory{16 * gib, 12 * gib, 0, false}, Capacity{}, Capacity{14336, 2}, true},
		{Memory{16 * gib, 12 * gib, 0, false}, Capacity{0, 1}, Capacity{28672, 1}, true},
		{Memory{16 * gib, 4 * gib, 0, false}, Capacity{}, Capacity{6144, 2}, true},
		{Memory{4 * gib, 3 * gib, 0, false}, Capacity{}, Capacity{4096, 2}, true},
		{Memory{4 * gib, 2 * gib, 0, false}, Capacity{}, Capacity{4096, 2}, false},
		{Memory{512 * gib, 500 * gib, 0, false}, Capacity{}, Capacity{65536, 2}, true},
		{Memory{}, Capacity{}, Capacity{4096, 2}, true},
		{Memory{8 * gib, 20 * gib, 7 * gib, true}, Capacity{}, Capacity{7168, 2}, true},
		{Memory{8 * gib, 20 * gib, 7 * gib, true}, Capacity{2048, 0}, Capacity{2048, 4}, true},
		{Memory{24 * gib, 40 * gib, 23 * gib, true}, Capacity{}, Capacity{10240, 4}, true},
		{Memory{24 * gib, 40 * gib, 23 * gib, true}, Capacity{0, 2}, Capacity{21504, 2}, true},
		{Memory{24 * gib, 20 * gib, 3 * gib, true}, Capacity{}, Capacity{4096, 2}, true}, // another program uses the GPU
	} {
		actual := model.ChooseCapacity(c.memory, c.requested)
		err := model.CheckMemory(c.memory, actual.ContextSize, actual.SlotCount)
		if actual != c.expected || c.fits != (err == nil) {
			t.Errorf("%+v: capacity %+v, %v", c, actual, err)
		}
	}
	if actual := (Metadata{MaxContextSize: 2048}).ChooseCapacity(Memory{gib, gib, 0, false}, Capacity{}); actual.ContextSize != 2048 {
		t.Errorf("a model trained for 2048 tokens got %+v", actual)
	}
	for freeBytes, expectedCount := range map[int64]int{8 * gib: 1, 3 * gib: 2, gib: 3} {
		if devices := model.TrimDevices(slices.Repeat([]install.Device{{FreeBytes: freeBytes}}, 3)); len(devices) != expectedCount {
			t.Errorf("%d GPUs with %d bytes free were selected, expected %d", len(devices), freeBytes, expectedCount)
		}
	}
	if memory := MeasureMemory(nil); memory.AvailableBytes <= 0 || memory.AvailableBytes > memory.TotalBytes {
		t.Errorf("this machine has %+v", memory)
	}
}
