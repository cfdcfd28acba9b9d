package sessions

// allocation is a reference-counted block of immutable memory, which counts once
// towards the budget however many sessions share it. A referenced
// allocation holds one reference to its parent. A nil *allocation is empty.
type allocation struct {
	parent         *allocation
	bytes          int64
	referenceCount int
}

// retain adds a reference, and returns the bytes that were unreferenced before.
func (a *allocation) retain() (bytes int64) {
	for ; a != nil; a = a.parent {
		a.referenceCount++
		if a.referenceCount > 1 {
			break
		}
		bytes += a.bytes
	}
	return bytes
}

// release removes a reference, and returns the bytes that are unreferenced now.
func (a *allocation) release() (bytes int64) {
	for ; a != nil; a = a.parent {
		a.referenceCount--
		if a.referenceCount > 0 {
			break
		}
		bytes += a.bytes
	}
	return bytes
}

// allocations are what one session references: its last turn, the array of its
// history's entries, and its configuration.
type allocations [3]*allocation

func (all allocations) retain() (bytes int64) {
	for _, a := range all {
		bytes += a.retain()
	}
	return bytes
}

func (all allocations) release() (bytes int64) {
	for _, a := range all {
		bytes += a.release()
	}
	return bytes
}

// measureGrowth returns the change in referenced bytes if all replaced previous.
func (all allocations) measureGrowth(previous allocations) int64 {
	added := all.retain()
	freed := previous.release()
	previous.retain()
	all.release()
	return added - freed
}
