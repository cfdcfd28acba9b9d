package tools

import "testing"

// newTypicalSpecs returns MaxTools tools with five parameters each, as an API's description gives them.
func newTypicalSpecs() []Spec {
	specs := newNumberedSpecs("t", MaxTools)
	for i := range specs {
		specs[i].Parameters = []byte(`{"type":"object","properties":{
			"owner":{"type":"string","description":"The account that owns the repository."},
			"repository":{"type":"string","description":"The name of the repository, without the .git extension."},
			"state":{"type":"string","enum":["open","closed","all"],"default":"open","description":"The state to filter by."},
			"labels":{"type":"array","items":{"type":"string"},"description":"The labels to filter by."},
			"page":{"type":"integer","minimum":1,"description":"The page of results to fetch."}},
			"required":["owner","repository"],"additionalProperties":false}`)
	}
	return specs
}

func TestTheLimitAdmitsTypicalTools(t *testing.T) {
	if declared := mustDeclare(t, newTypicalSpecs()); len(declared) != MaxTools {
		t.Errorf("%d tools are declared, expected %d", len(declared), MaxTools)
	}
}

func BenchmarkDeclare(b *testing.B) {
	specs := newTypicalSpecs()
	for b.Loop() {
		if _, err := Declare(specs); err != nil {
			b.Fatal(err)
		}
	}
}
