package bm25

import (
	"slices"
	"strings"
	"testing"
)

func TestExtractTerms(t *testing.T) {
	for text, expected := range map[string]string{
		"Listing the user's Orders.":                      "list user order",
		"read_text_file":                                  "read text file readtextfile",
		"getHTTPStatus listURLs":                          "get http status gethttpstatus list url listurls",
		"music.play get-sum":                              "music play musicplay get sum",
		"Café ＰＤＦ":                                        "cafe pdf",
		"天气 Привет":                                       "天 气 привет",
		"\xff ... " + strings.Repeat("x", maxWordBytes+1): "",
	} {
		if actual := strings.Join(new(Analyzer).ExtractTerms(text), " "); actual != expected {
			t.Errorf("ExtractTerms(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

func TestSearch(t *testing.T) {
	var documents []Document
	for _, fields := range [][2]string{{"note", "red fox"}, {"fox", "red note"}, {"fox", "red note"}, {"note", "red owl"}, {"", ""}} {
		documents = append(documents, Document{{fields[0], 3}, {fields[1], 1}})
	}
	index := New(documents)
	for name, test := range map[string]struct {
		query    Query
		expected []int
	}{
		"field weight, then order": {Query{{"fox": 1}}, []int{1, 2, 0}},
		"rare term":                {Query{{"red": 1}, {"owl": 1}}, []int{3, 0, 1}},
		"words add up":             {Query{{"red": 1}, {"owl": 0.01}}, []int{3, 0, 1}},
		"alternatives do not":      {Query{{"red": 1, "owl": 0.01}}, []int{0, 1, 2}},
		"no match":                 {Query{{"cat": 1}}, nil},
	} {
		var actual []int
		for _, match := range index.Search(test.query, 3) {
			actual = append(actual, match.Document)
		}
		if !slices.Equal(actual, test.expected) {
			t.Errorf("%s: documents = %v, expected %v", name, actual, test.expected)
		}
	}
	if related := index.ListRelatedTerms("notebook", 4); !slices.Equal(related, []string{"note"}) {
		t.Errorf("related terms = %v, expected note", related)
	}
	if matches := New(nil).Search(Query{{"fox": 1}}, 3); matches != nil {
		t.Errorf("an empty index has the matches %v", matches)
	}
}
