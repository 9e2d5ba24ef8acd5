package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/registry"
)

// filenames is the value of -f.
type filenames []string

func (f *filenames) flag(cmd *cobra.Command, of string) {
	cmd.Flags().StringArrayVarP((*[]string)(f), "filename", "f", nil,
		"a file or folder of "+of+", or - for standard input; may be repeated")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
}

// documents reads all objects, of which there must be one at least.
func (f *filenames) documents(cmd *cobra.Command) ([]manifest.Document, error) {
	if len(*f) == 0 {
		return nil, errors.New("name a file with -f")
	}
	var all []manifest.Document
	for _, path := range *f {
		if path == "-" {
			docs, err := manifest.Read("stdin", cmd.InOrStdin())
			if err != nil {
				return nil, err
			}
			all = append(all, docs...)
			continue
		}
		files, err := manifest.Files(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			docs, err := manifest.ReadFile(file)
			if err != nil {
				return nil, err
			}
			all = append(all, docs...)
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s: holds no object", strings.Join(*f, ", "))
	}
	return all, nil
}

// plugins reads valid plugins, as a gateway with a cluster would from its files. Its error names every bad field.
func (f *filenames) plugins(cmd *cobra.Command) ([]*routing.Plugin, error) {
	docs, err := f.documents(cmd)
	errs := []error{err}
	compiler := routing.NewCompiler(true)
	places := map[string]string{}
	var plugins []*routing.Plugin
	for _, doc := range docs {
		if doc.Kind() == api.OverrideKind {
			_, invalid := doc.Override()
			errs = append(errs, doc.Error(invalid))
			warn(cmd, doc.Position("kind")+": left out, since this command has no use for a PluginOverride")
			continue
		}
		p, invalid := registry.Compile(compiler, doc, api.FromFile)
		errs = append(errs, doc.Error(invalid))
		if len(invalid) > 0 {
			continue
		}
		place := doc.Position("metadata.name")
		if first, taken := places[p.Name]; taken {
			errs = append(errs, fmt.Errorf("%s: metadata.name: %q is already defined at %s", place, p.Name, first))
		}
		places[p.Name] = place
		plugins = append(plugins, p)
	}
	return plugins, errors.Join(errs...)
}
