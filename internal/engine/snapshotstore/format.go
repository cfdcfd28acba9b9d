package snapshotstore

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json/v2"
	"fmt"
	"io"
	"slices"
)

// A file is a random salt, the size of the header, and records: the header and then the data in
// chunks. Each record is sealed with AES-GCM under a key of that file, with its index as the nonce.
const (
	saltBytes      = 32
	chunkBytes     = 1 << 20
	maxHeaderBytes = 16 << 20
)

// recordCipher seals or opens the records of one file, in order.
type recordCipher struct {
	aead   cipher.AEAD
	index  uint64
	buffer []byte
}

func newRecordCipher(key, salt []byte) (*recordCipher, error) {
	fileKey, err := hkdf.Key(sha256.New, key, salt, "hearth snapshot 1", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(fileKey)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCM(block)
	return &recordCipher{aead: aead}, err
}

func (c *recordCipher) nextNonce() []byte {
	c.index++
	return binary.BigEndian.AppendUint64(make([]byte, 4), c.index)
}

func (c *recordCipher) writeRecord(w io.Writer, plaintext []byte) error {
	c.buffer = c.aead.Seal(c.buffer[:0], c.nextNonce(), plaintext, nil)
	_, err := w.Write(c.buffer)
	return err
}

// readRecord fills plaintext, whose length is that of the record.
func (c *recordCipher) readRecord(r io.Reader, plaintext []byte) error {
	size := len(plaintext) + c.aead.Overhead()
	c.buffer = slices.Grow(c.buffer[:0], size)[:size]
	if _, err := io.ReadFull(r, c.buffer); err != nil {
		return err
	}
	_, err := c.aead.Open(plaintext[:0], c.nextNonce(), c.buffer, nil)
	return err
}

func writeFile(w io.Writer, key []byte, header Header, data []byte) error {
	encoded, err := json.Marshal(header)
	if err != nil {
		return err
	}
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // never fails
	c, err := newRecordCipher(key, salt)
	if err != nil {
		return err
	}
	if _, err := w.Write(binary.BigEndian.AppendUint32(salt, uint32(len(encoded)))); err != nil {
		return err
	}
	err = c.writeRecord(w, encoded)
	for chunk := range slices.Chunk(data, chunkBytes) {
		if err == nil {
			err = c.writeRecord(w, chunk)
		}
	}
	return err
}

// readFile reads the header, and then fills data, which is empty or has Header.Size bytes.
func readFile(r io.Reader, key, data []byte) (header Header, err error) {
	preamble := make([]byte, saltBytes+4)
	if _, err := io.ReadFull(r, preamble); err != nil {
		return header, err
	}
	headerBytes := binary.BigEndian.Uint32(preamble[saltBytes:])
	if headerBytes > maxHeaderBytes {
		return header, fmt.Errorf("the header has %d bytes, and the limit is %d", headerBytes, maxHeaderBytes)
	}
	c, err := newRecordCipher(key, preamble[:saltBytes])
	if err != nil {
		return header, err
	}
	encoded := make([]byte, headerBytes)
	if err = c.readRecord(r, encoded); err == nil {
		err = json.Unmarshal(encoded, &header)
	}
	for chunk := range slices.Chunk(data, chunkBytes) {
		if err == nil {
			err = c.readRecord(r, chunk)
		}
	}
	return header, err
}
