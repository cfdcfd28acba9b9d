package main

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"

	"hearth/bench/internal/chat"
)

// The texts are made of short common words, and depend on their label alone.
// Every system therefore gets the same ones, and no two turns share a message
// that a cache could recognise.

// tokensPerWord holds for these texts with SmolLM2's tokenizer.
const tokensPerWord = 1.12

const shortInstructions = "You help people to read documents. Answer at length."

var (
	adjectives = strings.Fields("old red shy big wise sad bold tiny wet calm odd kind")
	actors     = strings.Fields("fox cat king owl dog boy girl cook bear hen elf monk")
	verbs      = strings.Fields("met fed saw hid led won lost drew got left sold found")
	locations  = strings.Fields("sea hill farm town bay mill lake inn cave road port wood")
)

type textGenerator struct{ *rand.Rand }

func newTextGenerator(label string) textGenerator {
	return textGenerator{rand.New(rand.NewChaCha8(sha256.Sum256([]byte(label))))}
}

func (g textGenerator) pickWord(words []string) string { return words[g.IntN(len(words))] }

func (g textGenerator) pickSubject() string { return g.pickWord(adjectives) + " " + g.pickWord(actors) }

// padToWordCount extends prefix with phrases to exactly wordCount words, and ends the sentence.
func padToWordCount(prefix string, wordCount int, nextPhrase func() string) string {
	words := strings.Fields(prefix)
	for len(words) < wordCount {
		words = append(words, strings.Fields(nextPhrase())...)
	}
	return strings.TrimRight(strings.Join(words[:wordCount], " "), ".,") + "."
}

func generateInstructions(tokenCount int) string {
	g := newTextGenerator("instructions")
	const prefix = "You are a storyteller. Answer every request with a long and detailed story in plain prose. Keep to these facts about your world."
	return padToWordCount(prefix, int(float64(tokenCount)/tokensPerWord), func() string {
		return fmt.Sprintf("The %s who lives near the %s is a good friend of the %s, and they often walk to the %s together.",
			g.pickSubject(), g.pickWord(locations), g.pickSubject(), g.pickWord(locations))
	})
}

// generateMessage asks for a story, so that the answer runs to its limit. The request
// comes last, or all messages would share their first tokens.
func generateMessage(label string, wordCount int) string {
	const request = " Tell me the long tale."
	g := newTextGenerator(label)
	prefix := fmt.Sprintf("%s %s %s the %s", g.pickWord(strings.Fields("A The My Our One That This Your")), g.pickSubject(), g.pickWord(verbs), g.pickSubject())
	return padToWordCount(prefix, max(1, wordCount-len(strings.Fields(request))), func() string {
		return fmt.Sprintf("by the %s and %s the %s", g.pickWord(locations), g.pickWord(verbs), g.pickSubject())
	}) + request
}

func generateStory(label string, wordCount int) string {
	g := newTextGenerator("story " + label)
	return padToWordCount("", wordCount, func() string {
		return fmt.Sprintf("The %s went down to the %s one day, and there %s the %s.", g.pickSubject(), g.pickWord(locations), g.pickWord(verbs), g.pickSubject())
	})
}

// generateHistory returns n earlier turns. Their answers are a little longer than the
// limit, since a model imitates their length.
func (s settings) generateHistory(label string, n int) []chat.Exchange {
	exchanges := make([]chat.Exchange, n)
	for i := range exchanges {
		label := fmt.Sprint(label, " history ", i)
		exchanges[i] = chat.Exchange{Question: generateMessage(label, s.MessageWords), Answer: generateStory(label, s.AnswerTokens)}
	}
	return exchanges
}
