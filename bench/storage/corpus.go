package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/agent"
	"hearth/internal/conversation"
	"hearth/internal/storage"
	"hearth/internal/storage/datakey"
	"hearth/internal/storage/sqlite"
)

const (
	vocabularySize             = 50_000
	questionWords, answerWords = 15, 50
	turnsPerSession            = 2
	japaneseSessionPeriod      = 10
	// oldWord is in every session of the older half, and in no other.
	oldWord = "obsolete"
)

// corpus generates text whose word frequencies follow Zipf's law.
type corpus struct{ ranks *rand.Zipf }

func newCorpus(seed uint64) corpus {
	return corpus{rand.NewZipf(rand.New(rand.NewPCG(seed, 0)), 1.05, 2, vocabularySize-1)}
}

// formatWord returns the word of a frequency rank. Common words are short, and prefixes of rarer ones.
func formatWord(rank uint64, isJapanese bool) string {
	if isJapanese {
		return string([]rune{'一' + rune(rank%2000), 'あ' + rune(rank/2000)})
	}
	const consonants, vowels = "tsmnrdlkbpgfhwvz", "aeiou"
	var word []byte
	for ; len(word) == 0 || rank > 0; rank /= 80 {
		word = append(word, consonants[rank%16], vowels[rank/16%5])
	}
	return string(word) + "n"
}

func (c corpus) generateText(wordCount int, isJapanese bool) string {
	words := make([]string, wordCount)
	for i := range words {
		words[i] = formatWord(c.ranks.Uint64(), isJapanese)
	}
	if isJapanese {
		return strings.Join(words, "") + "。"
	}
	return strings.Join(words, " ") + "."
}

func formatSessionID(index int) string { return fmt.Sprint("stored", index) }

func (c corpus) generateSession(index, sessionCount int) storage.Change {
	isJapanese := index%japaneseSessionPeriod == 0
	created := time.Date(2026, 1, 1, 0, index, 0, 0, time.UTC)
	change := storage.Change{Key: storage.Key{ID: formatSessionID(index)}, Header: storage.Header{
		Agent: agent.DefaultName, Title: c.generateText(5, isJapanese), TurnCount: turnsPerSession,
		Created: created, Updated: created, Used: created.UnixNano(), State: []byte("{}"),
	}}
	for turn := range turnsPerSession {
		text := c.generateText(questionWords, isJapanese)
		if turn == 0 && index < sessionCount/2 {
			text += " " + oldWord
		}
		question := conversation.NewTextContent(conversation.User, text)
		answer := conversation.NewTextContent(conversation.Model, c.generateText(answerWords, isJapanese))
		question.TurnID = fmt.Sprint("t", turn)
		answer.TurnID, answer.Status, answer.FinishReason = question.TurnID, conversation.Completed, conversation.ReasonStop
		change.AppendHistory = append(change.AppendHistory, question, answer)
	}
	return change
}

// seedDirectory adds the sessions that directory lacks of sessionCount.
func seedDirectory(directory string, key datakey.Key, sessionCount int) (err error) {
	const batchLength = 250
	repository, err := sqlite.Open(directory, key.DeriveDatabaseKey(), zerolog.Nop())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, repository.Close()) }()
	storedCount, err := repository.CountSessions("")
	for start := storedCount; err == nil && start < sessionCount; start += batchLength {
		text := newCorpus(uint64(start))
		var changes []storage.Change
		for index := start; index < min(start+batchLength, sessionCount); index++ {
			changes = append(changes, text.generateSession(index, sessionCount))
		}
		err = repository.ApplyChanges(changes...)
	}
	return err
}
