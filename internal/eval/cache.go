package eval

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/models"
)

// ReplyCache stores model replies on disk. A file's name and its encryption key
// are two hashes of the request, so only who has the whole prompt can read the
// reply. The zero value stores nothing.
type ReplyCache struct {
	Directory string
	// Namespace identifies all that affects a reply and is not in the request.
	Namespace string
	// FallbackNamespace, if set, is read after a miss, and never written.
	FallbackNamespace string
}

// reply is the output of one model call. Done is nil if the caller stopped reading before the end.
type reply struct {
	Deltas []delta
	Done   *engine.Done
	// Prediction is the only field of a reply to PredictNextToken.
	Prediction *engine.Prediction
}

type delta struct {
	Text        string
	IsReasoning bool
}

// DescribeModel returns a Namespace for a GGUF file, with its profile and the
// template at templatePath, which may be empty.
func DescribeModel(modelPath, templatePath string) (string, error) {
	info, err := os.Stat(modelPath)
	if err != nil {
		return "", err
	}
	metadata, err := models.ReadMetadata(modelPath)
	if err != nil {
		return "", err
	}
	profile := models.FindProfile(metadata)
	template := []byte(cmp.Or(profile.ChatTemplate, metadata.ChatTemplate))
	if templatePath != "" {
		template, err = os.ReadFile(templatePath)
	}
	digest, _ := hashValues(info.Name(), info.Size(), info.ModTime().UnixNano(), template, profile.RuntimeArgs(), profile.Markers, profile.ParallelCalls)
	return hex.EncodeToString(digest[:]), err
}

// cacheEntry is the file of one request. The zero value stores nothing.
type cacheEntry struct {
	path   string
	cipher cipher.AEAD
}

// findReply returns the cached reply to request, or else the entry to store one in.
func (c ReplyCache) findReply(request any) (entry cacheEntry, cached reply, found bool) {
	entry = c.findEntry(c.Namespace, request)
	cached, found = entry.loadReply()
	if !found && c.FallbackNamespace != "" {
		cached, found = c.findEntry(c.FallbackNamespace, request).loadReply()
		found = found && cached.Done != nil
	}
	return entry, cached, found
}

func (c ReplyCache) findEntry(namespace string, request any) cacheEntry {
	key, isHashable := hashValues(namespace, request)
	if c.Directory == "" || !isHashable {
		return cacheEntry{}
	}
	name := sha256.Sum256(key[:])
	block, _ := aes.NewCipher(key[:])              // the key size is valid
	aead, _ := cipher.NewGCMWithRandomNonce(block) // the block is AES
	return cacheEntry{filepath.Join(c.Directory, hex.EncodeToString(name[:16])), aead}
}

// loadReply treats an unreadable or damaged file as a cache miss.
func (e cacheEntry) loadReply() (r reply, found bool) {
	data, err := os.ReadFile(e.path)
	if err == nil {
		data, err = e.cipher.Open(nil, nil, data, nil)
	}
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&r)
	}
	return r, err == nil
}

// storeReply needs no atomic write, because an incomplete file fails authentication.
func (e cacheEntry) storeReply(r reply) error {
	if e.path == "" {
		return nil
	}
	var encoded bytes.Buffer
	err := errors.Join(gob.NewEncoder(&encoded).Encode(r), os.MkdirAll(filepath.Dir(e.path), 0o700))
	if err == nil {
		err = os.WriteFile(e.path, e.cipher.Seal(nil, nil, encoded.Bytes(), nil), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot write to the reply cache: %w", err)
	}
	return nil
}

// unhashedFields differ between runs, or do not reach the model.
var unhashedFields = map[reflect.Type][]string{
	reflect.TypeFor[engine.Prompt]():         {"Key", "Date", "Idle"},
	reflect.TypeFor[conversation.Content]():  {"TurnID", "Status", "FinishReason"},
	reflect.TypeFor[conversation.Call]():     {"ID"},
	reflect.TypeFor[conversation.Response](): {"ID"},
}

// hashValues hashes every field that is not zero, so a new field of engine.Request
// changes only the hashes of requests that set it. A function is not hashable.
func hashValues(values ...any) (digest [sha256.Size]byte, isHashable bool) {
	hash := sha256.New()
	isHashable = writeValue(hash, reflect.ValueOf(values))
	return [sha256.Size]byte(hash.Sum(nil)), isHashable
}

func writeValue(w io.Writer, v reflect.Value) (isHashable bool) {
	write := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) } // w is a hash or a buffer
	isHashable = true
	switch v.Kind() {
	case reflect.Func, reflect.Chan:
		return false
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			write("%s", v.Elem().Type())
			isHashable = writeValue(w, v.Elem())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !value.IsZero() && !slices.Contains(unhashedFields[v.Type()], field.Name) {
				write("%s:", field.Name)
				isHashable = writeValue(w, value) && isHashable
			}
		}
	case reflect.Map:
		var entries []string
		for key, value := range v.Seq2() {
			var entry bytes.Buffer
			isHashable = writeValue(&entry, key) && writeValue(&entry, value) && isHashable
			entries = append(entries, entry.String())
		}
		write("%q", slices.Sorted(slices.Values(entries)))
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 {
			write("%q", v.Bytes())
			break
		}
		write("%d[", v.Len())
		for i := range v.Len() {
			isHashable = writeValue(w, v.Index(i)) && isHashable
		}
	default:
		write("%#v", v)
	}
	write(";")
	return isHashable
}
