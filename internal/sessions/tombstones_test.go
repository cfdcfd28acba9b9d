package sessions

import (
	"strconv"
	"testing"

	"hearth/internal/apierror"
)

func TestTombstonesKeepTheLatestRemovals(t *testing.T) {
	const count = 3*minTombstones + 1
	records := newTombstones()
	for i := range count {
		records.add(newKey(strconv.Itoa(i)), apierror.Evicted)
	}
	oldestKept := newKey(strconv.Itoa(count - minTombstones))
	assertEqual(t, "the first id's reason", records.findReason(newKey("0")), apierror.Unknown)
	assertEqual(t, "a recent id's reason", records.findReason(oldestKept), apierror.Evicted)
	assertEqual(t, "within the bound", len(records.current)+len(records.previous) <= 2*minTombstones, true)

	records.markAllDeleted("other")
	assertEqual(t, "the reason after another owner's deletion", records.findReason(oldestKept), apierror.Evicted)
	records.markAllDeleted("")
	assertEqual(t, "the reason after markAllDeleted", records.findReason(oldestKept), apierror.Deleted)
	records.add(oldestKept, apierror.Evicted)
	assertEqual(t, "the reason after a later removal", records.findReason(oldestKept), apierror.Evicted)
}
