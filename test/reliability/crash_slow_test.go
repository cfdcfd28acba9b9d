//go:build linux && slow

package reliability

import "testing"

func TestThousandKillsLoseNoMessageAndDoubleNoCall(t *testing.T) { runKillCycles(t, 1000) }
