package main

import "testing"

func TestOnlyASmallAndBusyHeapGetsMoreHeadroom(t *testing.T) {
	for _, test := range []struct {
		liveMiB, mibPerSecond float64
		percent               int
	}{
		{4, 0, 200}, {16, 0, 100}, {16, 64, 100}, {400, 0, 15},
		{8, 128, 400}, {8, 1000, 500}, {32, 1000, 50}, {400, 1000, 15},
	} {
		if got := gcPercent(test.liveMiB*(1<<20), test.mibPerSecond*(1<<20)); got != test.percent {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}
