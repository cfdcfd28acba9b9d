// Package bm25 ranks documents in memory by the words that they share with a query.
package bm25

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// The usual parameters of BM25.
const (
	saturation          = 1.2  // k1
	lengthNormalization = 0.75 // b
)

// Field is a part of a document. A term in it counts Weight times.
type Field struct {
	Text   string
	Weight float64
}

// Document is a list of fields. The documents of an index have the same fields in the same order.
type Document []Field

// Query has the alternatives of each of its words.
type Query []Alternatives

// Alternatives are weighted terms, such as a word and its synonyms, of which
// a document scores only the best. Analyzer.ExtractTerms gives the terms.
type Alternatives map[string]float64

// Match is a document, by its position in the input of New, with its score.
type Match struct {
	Document int
	Score    float64
}

// Index is a BM25F index. It is immutable, and so safe for concurrent use.
type Index struct {
	documentCount int
	postings      map[string][]Match // each term's score in the documents that have it, in their order
	terms         []string           // the keys of postings, sorted
}

// New indexes documents.
func New(documents []Document) *Index {
	var analyzer Analyzer
	terms, totalLengths := make([][][]string, len(documents)), map[int]float64{}
	for i, document := range documents {
		for j, field := range document {
			terms[i] = append(terms[i], analyzer.ExtractTerms(field.Text))
			totalLengths[j] += float64(len(terms[i][j]))
		}
	}
	count := float64(len(documents))
	index := &Index{documentCount: len(documents), postings: map[string][]Match{}}
	for i, document := range documents {
		for j, field := range document {
			relativeLength := float64(len(terms[i][j])) * count / totalLengths[j]
			for _, term := range terms[i][j] {
				index.addFrequency(term, i, field.Weight/(1-lengthNormalization+lengthNormalization*relativeLength))
			}
		}
	}
	for term, postings := range index.postings {
		inverseFrequency := index.InverseFrequency(term)
		for i, posting := range postings {
			postings[i].Score = inverseFrequency * posting.Score * (saturation + 1) / (posting.Score + saturation)
		}
	}
	index.terms = slices.Sorted(maps.Keys(index.postings))
	return index
}

// addFrequency accumulates a term's frequency in Score, which New then converts.
func (x *Index) addFrequency(term string, document int, frequency float64) {
	postings := x.postings[term]
	if len(postings) == 0 || postings[len(postings)-1].Document != document {
		postings = append(postings, Match{Document: document})
		x.postings[term] = postings
	}
	postings[len(postings)-1].Score += frequency
}

// InverseFrequency is the weight of term: the fewer documents have it, the higher.
func (x *Index) InverseFrequency(term string) float64 {
	count := float64(len(x.postings[term]))
	return math.Log1p((float64(x.documentCount) - count + 0.5) / (count + 0.5))
}

// HasTerm reports whether a document has term.
func (x *Index) HasTerm(term string) bool { return len(x.postings[term]) > 0 }

// ListRelatedTerms returns the indexed terms that start with term, or that term starts with, where the shorter
// has at least minBytes. Those are abbreviations, compounds, and inflections that the stemmer does not know.
func (x *Index) ListRelatedTerms(term string, minBytes int) (related []string) {
	if len(term) < minBytes {
		return nil
	}
	start, _ := slices.BinarySearch(x.terms, term[:minBytes])
	for _, indexed := range x.terms[start:] {
		if !strings.HasPrefix(indexed, term[:minBytes]) {
			break
		}
		if strings.HasPrefix(indexed, term) || strings.HasPrefix(term, indexed) {
			related = append(related, indexed)
		}
	}
	return related
}

// Search returns up to limit matches, best first; of equal ones, the earlier document.
func (x *Index) Search(query Query, limit int) (matches []Match) {
	scores, wordScores := make([]float64, x.documentCount), make([]float64, x.documentCount)
	for _, alternatives := range query {
		clear(wordScores)
		for term, weight := range alternatives {
			for _, posting := range x.postings[term] {
				wordScores[posting.Document] = max(wordScores[posting.Document], weight*posting.Score)
			}
		}
		for document, score := range wordScores {
			scores[document] += score
		}
	}
	for document, score := range scores {
		if score > 0 {
			matches = append(matches, Match{document, score})
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(b.Score, a.Score) })
	return matches[:min(len(matches), limit)]
}
