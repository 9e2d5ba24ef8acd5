package crawl

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// awayFor outlasts the restart of a replica or an apiserver.
	awayFor = time.Minute
	// faultyFor outlasts the renewal of a credential, and a view of discovery that is behind.
	faultyFor = 5 * time.Second
	maxPause  = 2 * time.Second
)

// lostError ends the whole scan, because the next resource would fail in the same way.
type lostError struct{ error }

// retry repeats a call for as long as its error may pass.
func retry(ctx context.Context, call func() error) error {
	err := call()
	began := time.Now()
	for pause := 100 * time.Millisecond; time.Since(began) < patienceWith(err); pause = min(2*pause, maxPause) {
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
		err = call()
	}
	return err
}

func patienceWith(err error) time.Duration {
	switch {
	case away(err):
		return awayFor
	case hasCode(err, http.StatusUnauthorized, http.StatusConflict, http.StatusInternalServerError):
		return faultyFor
	}
	return 0
}

// away reports whether a server did not answer, or says that it cannot at present.
func away(err error) bool {
	return unanswered(err) || hasCode(err, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout)
}

func unanswered(err error) bool {
	_, isStatus := errors.AsType[*apierrors.StatusError](err)
	return err != nil && !isStatus
}

func hasCode(err error, codes ...int32) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	return isStatus && slices.Contains(codes, status.ErrStatus.Code)
}
