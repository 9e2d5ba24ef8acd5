package crawl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/plugins/client"
)

const (
	// batchBytes reach the gateway within its time for reading, even over a slow link. One object may be larger.
	batchBytes = 512 << 10
	// answerWithin is longer than the admin API's own timeout, so it ends only a call that has been lost.
	answerWithin = 2 * time.Minute
)

// gateway makes the two calls of a scan.
type gateway struct {
	client    *client.Client
	namespace string
}

func (g gateway) post(ctx context.Context, path string, body []byte, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	_, err := g.client.Do(ctx, http.MethodPost, path+"?namespace="+url.QueryEscape(g.namespace), body, answer)
	return err
}

func (g gateway) plan(ctx context.Context, inquiry scan.Inquiry) (*scan.Plan, error) {
	body, err := json.Marshal(inquiry)
	if err != nil {
		return nil, err
	}
	plan := new(scan.Plan)
	err = g.post(ctx, scan.PlanPath, body, plan)
	if apierrors.IsNotFound(err) {
		return nil, errors.New("the gateway is of a release that cannot scan; upgrade it")
	}
	return plan, err
}

var errTooLarge = fmt.Errorf("it is larger than %d MiB", scan.MaxBytes>>20)

// judge sends a batch until it is answered. That is safe, because all calls are dry runs.
func (g gateway) judge(ctx context.Context, batch scan.Batch) (results *scan.Results, err error) {
	body, err := json.Marshal(batch)
	if err != nil {
		return nil, err
	}
	if len(body) > scan.MaxBytes {
		return nil, errTooLarge
	}
	err = retry(ctx, func() error {
		results = new(scan.Results)
		return g.post(ctx, scan.BatchPath, body, results)
	})
	if away(err) || apierrors.IsUnauthorized(err) {
		return nil, lostError{fmt.Errorf("the gateway does not answer: %w", err)}
	}
	return results, err
}

// judge has the first of the objects judged, notes what came of them, and says how many that were.
func (s *Scan) judge(ctx context.Context, target scan.Target, objects []json.RawMessage) (int, error) {
	count, size := 1, len(objects[0])
	for count < min(len(objects), s.batchSize()) && size+len(objects[count]) <= batchBytes {
		size += len(objects[count])
		count++
	}
	if err := s.limiter.WaitN(ctx, count); err != nil {
		return 0, err
	}
	results, err := s.gateway.judge(ctx, scan.Batch{
		Resource: target.Resource, Create: target.Create, Update: target.Update, Objects: objects[:count],
	})
	if errors.Is(err, errTooLarge) {
		for name := range pluginsOf(target) {
			s.summary.fail(name, err.Error(), refOf(target.Resource, objects[0]))
			s.summary.byName[name].NotJudged++
		}
		return 1, nil
	}
	if err != nil {
		return 0, err
	}
	s.summary.count(target, results)
	for _, finding := range results.Findings {
		s.note(ctx, target.Resource, objects[finding.Object], finding)
	}
	return results.Done, nil
}

// note puts a finding into the report.
func (s *Scan) note(ctx context.Context, resource scan.Resource, object []byte, finding scan.Finding) {
	ref := refOf(resource, object)
	if finding.Verdict == scan.NotJudged {
		s.summary.fail(finding.Plugin, finding.Reason, ref)
		return
	}
	if gjson.GetBytes(object, "metadata.generateName").Str != "" {
		// Otherwise no two Pods of a workload would have the same reason, if that names them.
		finding.Reason = strings.ReplaceAll(finding.Reason, ref.Name, "<name>")
	}
	if finding.Verdict != scan.Warned {
		s.progress.Findings++
	}
	s.held.add(s.owners.top(ctx, ref, object), ref, finding)
	if s.held.full() {
		s.flush()
	}
}
