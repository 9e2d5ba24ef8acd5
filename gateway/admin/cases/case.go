// Package cases is usher test: it takes objects through plugins with no cluster, and compares what comes of each
// with what its case expects.
//
// Load reads the cases, and ReadPlugins the plugins as they are deployed. A Runner points those at local servers,
// and leaves each request to explain.Local. A case passes or fails only if every plugin that it reaches has
// answered properly. Otherwise it is in error.
package cases

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
)

// Kind is the kind of a case. Its apiVersion is that of an AdmissionPlugin.
const Kind = "TestCase"

// defaultUser makes the request of a case that names nobody.
const defaultUser = "usher-test"

// Case is one request, and what is expected of it.
type Case struct {
	// Name differs from those of the other cases in its file.
	Name string
	// Request has one object, and at most one old object.
	Request *explain.Request

	doc     manifest.Document
	assumed map[string]bool
	expect  expectation
}

// File is the file that the case is in.
func (c *Case) File() string { return c.doc.File }

// Position is the case's file and line.
func (c *Case) Position() string { return c.doc.Position("") }

// definition is a case as it is written. docs/test-cases.md describes the fields.
type definition struct {
	APIVersion       string                    `json:"apiVersion"`
	Kind             string                    `json:"kind"`
	Name             string                    `json:"name"`
	Operation        string                    `json:"operation"`
	Object           json.RawMessage           `json:"object"`
	OldObject        json.RawMessage           `json:"oldObject"`
	User             authenticationv1.UserInfo `json:"user"`
	NamespaceLabels  map[string]string         `json:"namespaceLabels"`
	Resource         string                    `json:"resource"`
	ClusterScoped    bool                      `json:"clusterScoped"`
	AssumeConditions map[string]bool           `json:"assumeConditions"`
	Expect           expectDefinition          `json:"expect"`
}

// readCase names every bad field of a case. If there is none, it names those of the case's objects.
func (l *loader) readCase(doc manifest.Document) (*Case, error) {
	if errs := checkKind(doc); len(errs) > 0 {
		return nil, doc.Error(errs)
	}
	var def definition
	if errs := doc.Decode(&def); len(errs) > 0 {
		return nil, doc.Error(errs)
	}
	operation, errs := def.operation()
	errs = append(errs, metavalidation.ValidateLabels(def.NamespaceLabels, field.NewPath("namespaceLabels"))...)
	object, objectErrs := l.input(doc, "object")
	errs = append(errs, objectErrs...)
	request := &explain.Request{Objects: []manifest.Document{object}, Options: explain.Options{
		Operation:       operation,
		User:            authenticated(def.User),
		Resource:        def.Resource,
		ClusterScoped:   def.ClusterScoped,
		NamespaceLabels: def.NamespaceLabels,
	}}
	if def.OldObject != nil {
		old, oldErrs := l.input(doc, "oldObject")
		errs = append(errs, oldErrs...)
		request.Old = []manifest.Document{old}
	}
	expect, expectErrs := l.readExpectation(doc, def.Expect, operation)
	errs = append(errs, expectErrs...)
	if len(errs) > 0 {
		return nil, doc.Error(errs)
	}
	if err := cmp.Or(doc.Error(checkObjects(request)), request.Validate()); err != nil {
		return nil, err
	}
	name := cmp.Or(def.Name, strings.TrimSuffix(filepath.Base(doc.File), filepath.Ext(doc.File)))
	return &Case{Name: name, Request: request, doc: doc, assumed: def.AssumeConditions, expect: expect}, nil
}

func checkKind(doc manifest.Document) (errs field.ErrorList) {
	if doc.APIVersion() != api.APIVersion {
		errs = append(errs, field.NotSupported(field.NewPath("apiVersion"), doc.APIVersion(), []string{api.APIVersion}))
	}
	meant := []string{Kind}
	if gjson.GetBytes(doc.JSON, "spec").Exists() {
		meant = ushersKinds
	}
	if doc.Kind() != Kind {
		errs = append(errs, field.NotSupported(field.NewPath("kind"), doc.Kind(), meant))
	}
	return errs
}

// operation is UPDATE by default if there is an old object, and CREATE if not.
func (d definition) operation() (explain.Operation, field.ErrorList) {
	usual := explain.Create
	if d.OldObject != nil {
		usual = explain.Update
	}
	operation := cmp.Or(explain.Operation(strings.ToUpper(d.Operation)), usual)
	supported := []explain.Operation{explain.Create, explain.Update, explain.Delete}
	switch {
	case !slices.Contains(supported, operation):
		return usual, field.ErrorList{field.NotSupported(field.NewPath("operation"), d.Operation, supported)}
	case d.OldObject != nil && operation != explain.Update:
		return operation, field.ErrorList{field.Forbidden(field.NewPath("oldObject"), "only an UPDATE has one")}
	}
	return operation, nil
}

// authenticated adds the groups that the apiserver adds for kubectl --as.
func authenticated(info authenticationv1.UserInfo) authenticationv1.UserInfo {
	info.Username = cmp.Or(info.Username, defaultUser)
	if namespace, _, err := serviceaccount.SplitUsername(info.Username); err == nil && len(info.Groups) == 0 {
		info.Groups = serviceaccount.MakeGroupNames(namespace)
	}
	everyone := user.AllAuthenticated
	if info.Username == user.Anonymous {
		everyone = user.AllUnauthenticated
	}
	if !slices.Contains(info.Groups, everyone) && !slices.Contains(info.Groups, user.AllUnauthenticated) {
		info.Groups = append(info.Groups, everyone)
	}
	return info
}

// checkObjects finds requests that no apiserver would send to a webhook.
func checkObjects(request *explain.Request) field.ErrorList {
	object := request.Objects[0]
	if strings.HasPrefix(object.APIVersion(), regv1.GroupName+"/") {
		const problem = "the apiserver calls no webhook for the group " + regv1.GroupName
		return field.ErrorList{field.Forbidden(field.NewPath("object"), problem)}
	}
	for _, old := range request.Old {
		for _, path := range []string{"apiVersion", "kind", "metadata.name"} {
			was, is := gjson.GetBytes(old.JSON, path).Str, gjson.GetBytes(object.JSON, path).Str
			if was != is {
				problem := fmt.Sprintf("must be %q, as in the object", is)
				return field.ErrorList{field.Invalid(field.NewPath("oldObject", path), was, problem)}
			}
		}
	}
	return nil
}

// source is an object that a case has in itself, or in a file.
type source struct {
	inline manifest.Document
	// file is empty for an inline object. It starts from the working directory.
	file string
}

func sourceOf(doc manifest.Document, keys ...string) (source, field.ErrorList) {
	at, inner := field.NewPath(keys[0], keys[1:]...), doc.Inner(keys...)
	const wanted = "give the object itself, or the name of its file"
	switch value := gjson.ParseBytes(inner.JSON); {
	case value.IsObject():
		return source{inline: inner}, nil
	case !value.Exists():
		return source{}, field.ErrorList{field.Required(at, wanted)}
	case strings.Contains(value.Str, "\n"):
		return source{}, field.ErrorList{invalid(at, "is a text of several lines; leave out the | before it")}
	case value.Str == "":
		return source{}, field.ErrorList{invalid(at, wanted)}
	case filepath.IsAbs(value.Str):
		return source{file: value.Str}, nil
	default:
		return source{file: filepath.Join(filepath.Dir(doc.File), value.Str)}, nil
	}
}

// read gives the object. A file must hold exactly one.
func (s source) read() (manifest.Document, error) {
	if s.file == "" {
		return s.inline, nil
	}
	docs, err := manifest.ReadFile(s.file)
	switch {
	case err != nil:
		return manifest.Document{}, err
	case len(docs) == 0:
		return manifest.Document{}, fmt.Errorf("%s: %w", s.file, errNoObject)
	case len(docs) > 1:
		return manifest.Document{}, fmt.Errorf("%s: holds %d objects, and a case is about one", s.file, len(docs))
	}
	return docs[0], nil
}

var errNoObject = errors.New("holds no object")

func invalid(at *field.Path, problem string) *field.Error {
	return field.Invalid(at, field.OmitValueType{}, problem)
}
