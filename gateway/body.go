package gateway

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/dispatch"
)

const (
	// MaxAdmissionBytes is the size of the largest AdmissionReview. The apiserver accepts a body of 3 MiB, and etcd
	// stores 1.5 MiB. JSON escapes turn one byte into six at worst, so an object and its old version need 27 MiB.
	MaxAdmissionBytes = 32 << 20
	// MaxConversionBytes is the size of the largest ConversionReview, which holds a whole list.
	MaxConversionBytes = 128 << 20

	// ReadTimeout is how long a caller may take to send the start of a body. The server must enforce it.
	// The caller has as long again for the rest, from the moment that usher is ready to read it.
	ReadTimeout = 10 * time.Second

	// A body of up to wholeBytes is read at once. Of a longer one, headBytes are read before there is room for it.
	wholeBytes = 32 << 10
	headBytes  = 16 << 10
)

// bodyReader reads a body in two steps: the head at once, and the rest when there is room for it.
type bodyReader struct {
	source io.Reader
	writer http.ResponseWriter
	// length is the Content-Length. It is negative if the caller sent none.
	length int64
	// head is the whole of a small review, or the start of a large one.
	head    []byte
	headErr error
	// unread is true while the source may hold more than has been read.
	unread bool
}

func newBodyReader(w http.ResponseWriter, r *http.Request) bodyReader {
	limit := int64(headBytes)
	if r.ContentLength >= 0 && r.ContentLength <= wholeBytes {
		limit = r.ContentLength
	}
	head := bytes.NewBuffer(make([]byte, 0, limit+bytes.MinRead))
	read, err := head.ReadFrom(io.LimitReader(r.Body, limit))
	return bodyReader{
		source:  r.Body,
		writer:  w,
		length:  r.ContentLength,
		head:    head.Bytes(),
		headErr: err,
		unread:  read == limit && read != r.ContentLength,
	}
}

// check returns the Status to refuse the review with, if its head is reason enough.
func (b *bodyReader) check(maxBytes int64) *metav1.Status {
	if b.length > maxBytes {
		return tooLarge(maxBytes)
	}
	if b.headErr != nil {
		return malformed(fmt.Errorf("read the review: %w", b.headErr))
	}
	return nil
}

// size says how much of the body has been read, and how much it can hold.
func (b *bodyReader) size(maxBytes int64) dispatch.Size {
	read := int64(len(b.head))
	switch {
	case !b.unread:
		return dispatch.Size{Read: read, Total: read}
	case b.length < 0:
		return dispatch.Size{Read: read, Total: maxBytes}
	default:
		return dispatch.Size{Read: read, Total: b.length}
	}
}

// read returns the whole body, or the Status to refuse the review with.
func (b *bodyReader) read(maxBytes int64) ([]byte, *metav1.Status) {
	if !b.unread {
		return b.head, nil
	}
	body := bytes.NewBuffer(make([]byte, 0, max(b.length, wholeBytes)+bytes.MinRead))
	body.Write(b.head)
	if err := b.copyRest(body, maxBytes+1-int64(len(b.head))); err != nil {
		b.unread = false // The rest will not come, so there is nothing to discard.
		return nil, malformed(fmt.Errorf("read the review: %w", err))
	}
	if int64(body.Len()) > maxBytes {
		return nil, tooLarge(maxBytes)
	}
	b.unread = false
	b.head = nil
	return body.Bytes(), nil
}

// discardRest reads what is left of a refused body. If usher closed the connection while the caller was still
// sending, the caller could lose the answer.
func (b *bodyReader) discardRest() {
	if b.unread {
		_ = b.copyRest(io.Discard, 2*MaxConversionBytes)
	}
}

// copyRest renews the read deadline first, because the time that the body has waited for room is not the caller's.
func (b *bodyReader) copyRest(to io.Writer, limit int64) error {
	control := http.NewResponseController(b.writer)
	_ = control.SetReadDeadline(time.Now().Add(ReadTimeout)) // A writer without deadlines has no timeout to renew.
	copied, err := io.Copy(to, io.LimitReader(b.source, limit))
	if err == nil && copied < limit {
		// Past the end of the body, the server would take this deadline for the caller's leaving.
		_ = control.SetReadDeadline(time.Time{})
	}
	return err
}
