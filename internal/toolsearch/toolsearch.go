// Package toolsearch finds the tools that bear on a text.
package toolsearch

import (
	"regexp"
	"slices"
	"strings"

	"hearth/internal/bm25"
	"hearth/internal/tools"
)

// The values were tuned with bench/selection.
const (
	nameWeight        = 3
	serverWeight      = 2
	parameterWeight   = 0.5
	synonymWeight     = 0.6
	genericVerbWeight = 0.5
	minPrefixBytes    = 4
	// minRelativeScore is the share of the best score below which a tool is not worth its tokens.
	minRelativeScore = 0.3
	// minClauseScore is that share for a clause, relative to the best score of the whole text.
	minClauseScore = 0.2
	maxClauses     = 5
	// maxQueryBytes are read from each end of a text, which is where a request around a paste is.
	maxQueryBytes = 512
)

var fileName = regexp.MustCompile(`(?i)\w\.(txt|md|json|ya?ml|toml|csv|log|xml|html|pdf|docx|xlsx|go|py|[jt]s)\b`)

var clauseBoundary = regexp.MustCompile(`[.,;!?]\s+(and |then )*|\s(and |then )+`)

// genericVerbs are terms that a request often has whatever it asks for.
var genericVerbs = []string{"get", "check", "make", "set", "use"}

// Index is immutable, and so safe for concurrent use.
type Index struct {
	tools []*tools.Tool
	index *bm25.Index
}

// New indexes the names, descriptions, parameters and servers of list.
func New(list []*tools.Tool) *Index {
	documents := make([]bm25.Document, len(list))
	for i, tool := range list {
		var parameters strings.Builder
		for _, parameter := range tool.Schema.Parameters() {
			parameters.WriteString(parameter.Name + " " + parameter.Description + " ")
			for _, value := range parameter.Enum {
				parameters.WriteString(string(value) + " ")
			}
		}
		serverName := ""
		if tool.Server != nil {
			serverName = tool.Server.Name
		}
		documents[i] = bm25.Document{
			{Text: tool.Name, Weight: nameWeight}, {Text: tool.Description, Weight: 1},
			{Text: parameters.String(), Weight: parameterWeight}, {Text: serverName, Weight: serverWeight},
		}
	}
	return &Index{list, bm25.New(documents)}
}

// Search returns up to limit tools for text. The best for the whole text and for each of its clauses
// come first, then the second best, and so on, so that each request of a text gets a tool.
func (x *Index) Search(text string, limit int) (found []*tools.Tool) {
	if len(text) > 2*maxQueryBytes {
		text = text[:maxQueryBytes] + " " + text[len(text)-maxQueryBytes:]
	}
	rankings := [][]bm25.Match{x.index.Search(x.buildQuery(text), limit)}
	if clauses := clauseBoundary.Split(text, -1); len(clauses) > 1 && len(clauses) <= maxClauses {
		for _, clause := range clauses {
			rankings = append(rankings, x.index.Search(x.buildQuery(clause), limit))
		}
		rankings = append(rankings[1:], rankings[0])
	}
	whole := rankings[len(rankings)-1]
	for rank := range whole {
		for _, matches := range rankings {
			if rank >= len(matches) || matches[rank].Score < max(minRelativeScore*matches[0].Score, minClauseScore*whole[0].Score) {
				continue
			}
			if tool := x.tools[matches[rank].Document]; len(found) < limit && !slices.Contains(found, tool) {
				found = append(found, tool)
			}
		}
	}
	return found
}

func (x *Index) buildQuery(text string) (query bm25.Query) {
	if fileName.MatchString(text) {
		text += " file"
	}
	terms := new(bm25.Analyzer).ExtractTerms(text)
	slices.Sort(terms)
	for _, term := range slices.Compact(terms) {
		weight, related := 1.0, loadSynonyms()[term]
		if slices.Contains(genericVerbs, term) {
			weight = genericVerbWeight
		}
		if !x.index.HasTerm(term) {
			related = slices.Concat(related, x.index.ListRelatedTerms(term, minPrefixBytes))
		}
		alternatives := bm25.Alternatives{}
		for _, synonym := range related {
			// A rare synonym must not outweigh a common word itself.
			alternatives[synonym] = weight * synonymWeight * min(x.index.InverseFrequency(term)/x.index.InverseFrequency(synonym), 1)
		}
		alternatives[term] = weight
		query = append(query, alternatives)
	}
	return query
}
