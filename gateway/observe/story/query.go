package story

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// The number of stories on a page.
const (
	DefaultLimit = 100
	MaxLimit     = 500
)

const maxQueryBytes = 2048

// Query selects stories. A field that is not set selects all.
type Query struct {
	Namespace string
	// Kind is a kind or a resource, with or without its group, as in "Deployment" or "deployments.apps".
	Kind string
	// Name may end with a star, which stands for any rest.
	Name string
	// Owned also selects the objects that the workload with this Kind and Name controls.
	Owned bool
	// Text has words, of which each must be in the kind, resource, namespace/name, user, operation, uid or trace id.
	Text    string
	Results []decision.Result
	Slow    bool
	// Plugin and Outcome must be those of one and the same call.
	Plugin  string
	Outcome decision.Outcome
	User    string
	DryRun  *bool
	// Since and Until bound the time at which a review that passes the other filters arrived.
	Since, Until Moment

	Limit    int
	Continue string
}

// Moment is a time in the form of RFC 3339, or a duration back from the gateway's clock, as in "10m".
type Moment string

// At returns the Moment of a time.
func At(t time.Time) Moment { return Moment(t.Format(time.RFC3339Nano)) }

// Time returns the zero time for the empty Moment.
func (m Moment) Time(now time.Time) (time.Time, error) {
	if m == "" {
		return time.Time{}, nil
	}
	if ago, err := time.ParseDuration(string(m)); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	t, err := time.Parse(time.RFC3339, string(m))
	if err != nil {
		return time.Time{}, fmt.Errorf("%.64q is neither a duration like 10m nor a time like 2026-12-31T09:00:00Z", m)
	}
	return t, nil
}

// Values returns the query as the parameters of GET /v1/requests.
func (q Query) Values() url.Values {
	values := url.Values{
		"namespace": {q.Namespace}, "kind": {q.Kind}, "name": {q.Name}, "q": {q.Text}, "plugin": {q.Plugin},
		"outcome": {string(q.Outcome)}, "user": {q.User}, "since": {string(q.Since)}, "until": {string(q.Until)},
		"continue": {q.Continue},
	}
	for _, result := range q.Results {
		values.Add("result", string(result))
	}
	if q.Owned {
		values.Set("owned", "true")
	}
	if q.Slow {
		values.Set("slow", "true")
	}
	if q.DryRun != nil {
		values.Set("dryRun", strconv.FormatBool(*q.DryRun))
	}
	if q.Limit != 0 {
		values.Set("limit", strconv.Itoa(q.Limit))
	}
	maps.DeleteFunc(values, func(_ string, value []string) bool { return value[0] == "" })
	return values
}

// ParseQuery is the reverse of Values.
func ParseQuery(values url.Values) (Query, error) {
	q := Query{
		Namespace: values.Get("namespace"), Kind: values.Get("kind"), Name: values.Get("name"), Text: values.Get("q"),
		Plugin: values.Get("plugin"), Outcome: decision.Outcome(values.Get("outcome")), User: values.Get("user"),
		Since: Moment(values.Get("since")), Until: Moment(values.Get("until")), Continue: values.Get("continue"),
	}
	var errs []error
	flag := func(name string) bool {
		value, err := strconv.ParseBool(cmp.Or(values.Get(name), "false"))
		if err != nil {
			errs = append(errs, fmt.Errorf("%s must be true or false", name))
		}
		return value
	}
	q.Owned = flag("owned")
	q.Slow = flag("slow")
	if values.Get("dryRun") != "" {
		q.DryRun = new(flag("dryRun"))
	}
	for result := range strings.SplitSeq(strings.Join(values["result"], ","), ",") {
		if result != "" {
			q.Results = append(q.Results, decision.Result(result))
		}
	}
	limit, err := strconv.Atoi(cmp.Or(values.Get("limit"), strconv.Itoa(DefaultLimit)))
	if err != nil || limit < 1 || limit > MaxLimit {
		errs = append(errs, fmt.Errorf("limit must be a number from 1 to %d", MaxLimit))
	}
	q.Limit = limit
	return q, errors.Join(append(errs, q.Validate())...)
}

// Validate reports what is wrong with a query's filters.
func (q Query) Validate() error {
	if size := len(q.Namespace + q.Kind + q.Name + q.Text + q.Plugin + q.User); size > maxQueryBytes {
		return fmt.Errorf("the filters take %d bytes, and the limit is %d", size, maxQueryBytes)
	}
	if _, err := parseCursor(q.Continue); err != nil {
		return err
	}
	for _, result := range q.Results {
		if !slices.Contains(results, result) {
			return fmt.Errorf("the result %.64q is not allowed, changed, denied or failed", result)
		}
	}
	if q.Outcome != "" && !slices.Contains(decision.Outcomes, q.Outcome) {
		return fmt.Errorf("the outcome %.64q is none of %v", q.Outcome, decision.Outcomes)
	}
	_, sinceErr := q.Since.Time(time.Time{})
	_, untilErr := q.Until.Time(time.Time{})
	return errors.Join(sinceErr, untilErr)
}
