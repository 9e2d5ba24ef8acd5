package tunnel

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAClaimedTunnelStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s slots
		ended := make(chan string, 2)
		s.take(func() { ended <- "claimed" }).Claim("ann")
		s.take(func() { ended <- "unclaimed" })
		time.Sleep(10 * ClaimWithin)
		synctest.Wait()
		if len(ended) != 1 || <-ended != "unclaimed" {
			t.Error("want only the unclaimed tunnel to end")
		}
	})
}

func TestAFloodPushesOutOnlyItself(t *testing.T) {
	for _, flooder := range []string{"", "mallory"} {
		synctest.Test(t, func(t *testing.T) {
			var s slots
			var ended []string
			open := func(user string) {
				slot := s.take(func() { ended = append(ended, user) })
				if user != "" {
					slot.Claim(user)
				}
			}
			open("ann")
			for range 3 * MaxOpen {
				open(flooder)
			}
			open("bo")
			open(flooder)
			if len(s.taken) != MaxOpen || len(ended) != 2*MaxOpen+3 || len(slices.Compact(ended)) != 1 {
				t.Errorf("%d are open, and those of %q have ended", len(s.taken), slices.Compact(ended))
			}
			for _, slot := range slices.Clone(s.taken) {
				slot.release()
			}
			if len(s.taken) > 0 {
				t.Errorf("%d slots are still taken", len(s.taken))
			}
		})
	}
}
