package sessions

import "testing"

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s is %v, expected %v", name, actual, expected)
	}
}

func TestSharedAllocationCountsOnce(t *testing.T) {
	root := &allocation{bytes: 100}
	left, right := &allocation{parent: root, bytes: 10}, &allocation{parent: root, bytes: 1}
	assertEqual(t, "the first retain", left.retain(), 110)
	assertEqual(t, "a sibling's retain", right.retain(), 1)
	assertEqual(t, "a repeated retain", left.retain(), 0)
	assertEqual(t, "a release with a reference left", left.release(), 0)
	assertEqual(t, "a release with a sibling left", left.release(), 10)
	assertEqual(t, "the last release", right.release(), 101)
}

func TestMeasureGrowthChangesNoReference(t *testing.T) {
	root := &allocation{bytes: 100}
	previous, next := allocations{{parent: root, bytes: 10}}, allocations{{parent: root, bytes: 1}, {bytes: 5}}
	previous.retain()
	assertEqual(t, "growth", next.measureGrowth(previous), -4)
	assertEqual(t, "released bytes", previous.release(), 110)
	assertEqual(t, "retained bytes", next.retain(), 106)
}
