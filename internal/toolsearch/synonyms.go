package toolsearch

import (
	"sync"

	"hearth/internal/bm25"
)

// synonymGroups are words that requests and tools of any domain use for the same thing.
var synonymGroups = []string{
	"create add make new put",
	"delete remove erase drop forget",
	"update edit change modify set rename move",
	"search find look query",
	"list show",
	"get read show open fetch",
	"save store write record remember add create",
	"remember memory recall forget knowledge fact",
	"sum total plus add",
	"cancel stop",
	"send email mail message",
	"book reserve schedule",
	"image photo picture",
	"merge combine join",
	"directory folder",
}

// loadSynonyms returns the terms of the groups that each term is in.
var loadSynonyms = sync.OnceValue(func() map[string][]string {
	synonyms := map[string][]string{}
	for _, group := range synonymGroups {
		terms := new(bm25.Analyzer).ExtractTerms(group)
		for _, term := range terms {
			synonyms[term] = append(synonyms[term], terms...)
		}
	}
	return synonyms
})
