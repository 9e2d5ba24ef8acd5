package upstream_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// testsInAMinute counts the test connections that end while somebody asks each second.
func (c caller) testsInAMinute(after func() time.Time) (count int) {
	var last upstream.Test
	for range 60 {
		if test := c.Test(c.plugin, after()); !test.Began.Equal(last.Began) {
			last = test
			count++
		}
		time.Sleep(time.Second)
	}
	return count
}

func TestHowOftenAConnectionIsTested(t *testing.T) {
	never := func() time.Time { return time.Time{} }
	synctest.Test(t, func(t *testing.T) {
		_, working := newNetwork(t, plugintest.Allow())
		_, doubted := newNetwork(t, plugintest.Allow())
		n, down := newNetwork(t, plugintest.Allow())
		n.down.Store(true)
		_, untrusted := newNetwork(t, plugintest.Allow())
		untrusted.plugin.Spec.ClientConfig.CABundle = []byte("no certificate")

		got := [...]int{
			working.testsInAMinute(never), doubted.testsInAMinute(time.Now),
			down.testsInAMinute(never), untrusted.testsInAMinute(never),
		}
		if want := [...]int{4, 30, 30, 5}; got != want {
			t.Errorf("%v tests in a minute, want %v", got, want)
		}
		if test := untrusted.Test(untrusted.plugin, never()); test.Err.Cause != review.Certificate {
			t.Error(test.Err)
		}
	})
}
