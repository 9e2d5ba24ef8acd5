package decision

import (
	"errors"
	"time"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
)

// Format names the encoding of records. Replicas exchange them in it, so it must change whenever Record.code does.
const Format = 2

// Encode returns records in the form in which replicas exchange them. It includes their links.
func Encode(records []*Record) []byte {
	c := codec{offsets: map[string]int{}}
	for _, r := range records {
		r.code(&c)
	}
	return c.data
}

// Decode is the reverse of Encode. The records share the memory of data, which must not change afterwards.
func Decode(data []byte) ([]*Record, error) {
	var records []*Record
	for c := (codec{data: data}); c.at < len(data); {
		r := &Record{Calls: []*Call{}}
		r.code(&c)
		if c.broken {
			return nil, errors.New("the records are not valid")
		}
		records = append(records, r)
	}
	return records, nil
}

func (r *Record) code(c *codec) {
	word(c, &r.ID)
	codeTime(c, &r.Time)
	number(c, &r.Duration)
	number(c, &r.Overhead)
	for _, field := range []*string{
		&r.TraceID, &r.Entry, &r.UID, &r.Operation, &r.Kind, &r.Resource, &r.Namespace, &r.Name, &r.Owner, &r.User,
		&r.Desired, &r.Error,
	} {
		text(c, field)
	}
	text(c, &r.Phase)
	text(c, &r.Result)
	flag(c, &r.DryRun)
	number(c, &r.Objects)
	number(c, &r.Code)
	number(c, &r.Unlisted)
	r.Link.code(c)
	for i := range length(c, &r.Calls) {
		if r.Calls[i] == nil {
			r.Calls[i] = new(Call)
		}
		r.Calls[i].code(c)
	}
	for i := range length(c, &r.NotCalled) {
		text(c, &r.NotCalled[i].Plugin)
		text(c, &r.NotCalled[i].Reason)
	}
	for i := range length(c, &r.Overrides) {
		o := &r.Overrides[i]
		text(c, &o.Plugin)
		text(c, &o.Override)
		text(c, &o.Mode)
		text(c, &o.Expires)
	}
}

func (l *Link) code(c *codec) {
	word(c, &l.Key)
	word(c, &l.Object)
	number(c, &l.Position)
	flag(c, &l.Reinvocable)
	number(c, &l.Answered)
	flag(c, &l.Kept)
	number(c, &l.Apart)
	codeOutline(c, &l.In, patch.Outline{})
	codeOutline(c, &l.Out, l.In)
}

func (call *Call) code(c *codec) {
	text(c, &call.Plugin)
	text(c, &call.Mode)
	text(c, &call.URL)
	text(c, &call.Invocation)
	text(c, &call.Outcome)
	flag(c, &call.Held)
	number(c, &call.Start)
	number(c, &call.Duration)
	number(c, &call.Retries)
	number(c, &call.Code)
	text(c, &call.Cause)
	text(c, &call.Detail)
	text(c, &call.Message)
	text(c, &call.Withheld)
	number(c, &call.MoreChanged)
	for i := range length(c, &call.Warnings) {
		text(c, &call.Warnings[i])
	}
	for i := range length(c, &call.Changed) {
		text(c, &call.Changed[i])
	}
	for i := range length(c, &call.Changes) {
		change := &call.Changes[i]
		text(c, &change.Path)
		text(c, &change.Text)
		text(c, &change.Verb)
		text(c, &change.Before)
		text(c, &change.After)
	}
	for i := range length(c, &call.Overwrote) {
		text(c, &call.Overwrote[i].Plugin)
		text(c, &call.Overwrote[i].Path)
		text(c, &call.Overwrote[i].Text)
	}
}

// codeOutline takes one byte for an outline that is the usual one.
func codeOutline(c *codec, o *patch.Outline, usual patch.Outline) {
	differs := *o != usual
	flag(c, &differs)
	if differs {
		word(c, &o.Whole)
		word(c, &o.Labels)
		number(c, &o.Leaves)
		for i := range o.Parts {
			number(c, &o.Parts[i])
		}
	} else if c.reading() {
		*o = usual
	}
}

func codeTime(c *codec, t *time.Time) {
	nanos := t.UnixNano()
	word(c, &nanos)
	if c.reading() {
		*t = time.Unix(0, nanos)
	}
}
