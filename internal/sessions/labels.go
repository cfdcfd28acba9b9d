package sessions

import (
	"encoding/json/jsontext"
	"strings"
	"unicode/utf8"

	"hearth/internal/apierror"
	"hearth/internal/rawjson"
)

// The limits of a session's title and metadata.
const (
	MaxTitleRunes    = 256
	MaxMetadataBytes = 4 << 10
)

// labels are the fields of a session that the model does not see.
type labels struct {
	agent    string
	title    string         // "" for the start of the first message
	metadata jsontext.Value // nil, or a compact object with at least one member
}

// merge returns l with the title and metadata that setup gives.
func (l labels) merge(setup Setup) (labels, error) {
	if setup.Title != nil {
		l.title = strings.TrimSpace(*setup.Title)
		if runeCount := utf8.RuneCountInString(l.title); runeCount > MaxTitleRunes {
			return l, apierror.New(apierror.InvalidRequest, "title has %d characters, and the limit is %d.", runeCount, MaxTitleRunes)
		}
	}
	if setup.Metadata == nil {
		return l, nil
	}
	if err := rawjson.Validate(*setup.Metadata, rawjson.MaxValueDepth); err != nil {
		return l, apierror.New(apierror.InvalidRequest, "metadata is %v.", err)
	}
	l.metadata = rawjson.Compact(*setup.Metadata)
	switch {
	case l.metadata.Kind() == 'n' || string(l.metadata) == "{}":
		l.metadata = nil
	case l.metadata.Kind() != '{':
		return l, apierror.New(apierror.InvalidRequest, "metadata must be a JSON object.")
	case len(l.metadata) > MaxMetadataBytes:
		return l, apierror.New(apierror.InvalidRequest, "metadata takes %d bytes, and the limit is %d.", len(l.metadata), MaxMetadataBytes)
	}
	return l, nil
}

func (l labels) measureBytes() int { return len(l.title) + cap(l.metadata) }
