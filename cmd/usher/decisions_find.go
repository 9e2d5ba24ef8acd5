package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/client"
)

const (
	// maxPages is how many pages one search reads, so that it ends even on a very busy gateway.
	maxPages = 20
	// generatedLength is how many characters the apiserver adds to a generateName.
	generatedLength = 5
)

// find runs the query. If that finds nothing for an object, it tries the two other ways in which that may be known.
func (o *decisionsOptions) find(cmd *cobra.Command, gateway *client.Client) (story.List, error) {
	list, err := fetchStories(cmd.Context(), gateway, o.query)
	if err != nil || len(list.Items) > 0 || o.query.Name == "" {
		return list, err
	}
	// As for kubectl, the default namespace does not hide an object that has none.
	if !o.allNamespaces && !cmd.Flags().Changed("namespace") {
		query := o.query
		query.Namespace = ""
		found, err := fetchStories(cmd.Context(), gateway, query)
		found.Items = slices.DeleteFunc(found.Items, func(s *story.Story) bool {
			return s.Namespace != "" && s.Resource != "namespaces"
		})
		if err == nil && len(found.Items) > 0 {
			o.query = query
			return found, nil
		}
	}
	// Without a validator, usher never learns the name that the apiserver makes up.
	if prefix := o.query.Name[:max(len(o.query.Name)-generatedLength, 0)]; strings.HasSuffix(prefix, "-") {
		query := o.query
		query.Name = prefix + "*"
		found, err := fetchStories(cmd.Context(), gateway, query)
		found.Items = slices.DeleteFunc(found.Items, func(s *story.Story) bool { return s.Name != query.Name })
		if err == nil && len(found.Items) > 0 {
			warn(cmd, fmt.Sprintf("no validator saw the name %s; it may be any of the requests for %s",
				o.query.Name, query.Name))
			return found, nil
		}
	}
	return list, nil
}

// fetchStories reads pages until it has as many stories as the query's limit, or there are no more.
func fetchStories(ctx context.Context, gateway *client.Client, query story.Query) (story.List, error) {
	wanted := query.Limit
	var all story.List
	for range maxPages {
		query.Limit = min(wanted-len(all.Items), story.MaxLimit)
		var page story.List
		_, err := gateway.Do(ctx, http.MethodGet, "/v1/requests?"+query.Values().Encode(), nil, &page)
		if apierrors.IsNotFound(err) {
			return all, errors.New("this gateway is too old for the command; it lists its reviews at /v1/decisions")
		} else if err != nil {
			return all, err
		}
		page.Items = slices.Insert(page.Items, 0, all.Items...)
		all = page
		query.Continue = page.Continue
		if page.Continue == "" || len(all.Items) >= wanted {
			break
		}
	}
	return all, nil
}
