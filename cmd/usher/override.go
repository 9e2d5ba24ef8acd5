package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

var overrideModes = []string{string(api.Enforce), string(api.Warn), string(api.Shadow), string(api.Off)}

func overrideCommand() *cobra.Command {
	var flags overrideFlags
	var output format
	var timeout time.Duration
	t := new(target)
	cmd := &cobra.Command{
		Use:   "override PLUGIN... --mode MODE --for DURATION --reason TEXT",
		Short: "Give plugins another mode for a while: an exception, a break-glass or a canary",
		Long: `Give plugins another mode for a while, by creating a PluginOverride.

It is for all requests, unless -n, --user or --group narrow it. In each of them and in
PLUGIN, * stands for any text. Where several overrides apply, the newest wins.
It ends by itself. To end it earlier, use kubectl delete pluginoverride NAME.

With -o it only prints the override, for Git or for a gateway's --config.`,
		Example: `  usher override pinned-images --mode Warn --for 2h -n shop --reason "moving to the new registry"
  usher override 'istiod.*' --mode Off --for 30m --reason "istiod is down"
  usher override new-policy --mode Enforce -n team-a --reason canary`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, plugins []string) error {
			override, err := flags.override(cmd, plugins)
			if err != nil {
				return err
			}
			if output != "" {
				return output.print(cmd.OutOrStdout(), override.Object, nil)
			}
			return createOverride(cmd, t, override, timeout)
		},
	}
	flags.add(cmd)
	output.flag(cmd)
	t.flags(cmd)
	cmd.Flag("output").Usage = "json or yaml: only print the override"
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second,
		"how long to wait until it is in force; 0 does not wait")
	return cmd
}

// overrideFlags say what the override is.
type overrideFlags struct {
	name, mode string
	lasts      model.Duration
	spec       api.OverrideSpec
}

func (o *overrideFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&o.mode, "mode", "", strings.Join(overrideModes, ", "))
	f.Var(&o.lasts, "for", "how long it lasts, as in 30m, 2h or 14d; only Enforce may do without")
	f.Lookup("for").DefValue = ""
	f.StringVar(&o.spec.Reason, "reason", "", "why, for other operators")
	f.StringSliceVarP(&o.spec.Namespaces, "namespace", "n", nil, "only for requests in this namespace; may be repeated")
	f.StringArrayVar(&o.spec.Users, "user", nil, "only for requests by this user; may be repeated")
	f.StringArrayVar(&o.spec.Groups, "group", nil, "only for requests by members of this group; may be repeated")
	f.StringVar(&o.name, "name", "", "the override's name (default: the plugin's and the mode's, with a random end)")
	_ = cmd.MarkFlagRequired("mode")
	_ = cmd.MarkFlagRequired("reason")
	complete := cobra.FixedCompletions(overrideModes, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("mode", complete)
}

func (o *overrideFlags) override(cmd *cobra.Command, plugins []string) (*routing.Override, error) {
	object := &api.PluginOverride{Spec: o.spec}
	object.TypeMeta = metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.OverrideKind}
	object.Spec.Plugins = plugins
	for _, mode := range overrideModes {
		if strings.EqualFold(mode, o.mode) {
			object.Spec.Mode = api.Mode(mode)
		}
	}
	lasts := time.Duration(o.lasts)
	switch {
	case strings.TrimSpace(o.spec.Reason) == "":
		return nil, errors.New("--reason is empty; say why, for other operators")
	case object.Spec.Mode == "":
		return nil, fmt.Errorf("--mode %q: must be one of %s", o.mode, strings.Join(overrideModes, ", "))
	case cmd.Flags().Changed("for") && lasts < time.Second:
		return nil, fmt.Errorf("--for %s: the override would have ended already; give a second or more", o.lasts)
	case lasts > 0:
		object.Spec.Expires = new(metav1.NewTime(time.Now().Add(lasts).Round(time.Second)))
	case object.Spec.Mode != api.Enforce:
		return nil, errors.New("say with --for how long it lasts; only the mode Enforce may do without an end")
	}
	if cmd.Flags().Changed("namespace") && len(o.spec.Namespaces) == 0 {
		return nil, errors.New("-n is empty; leave it out to mean all namespaces")
	}
	object.Name = o.name
	if object.Name == "" {
		object.Name = overrideName(plugins[0], object.Spec.Mode)
	}
	if err := object.Validate().ToAggregate(); err != nil {
		return nil, err
	}
	return routing.NewOverride(object, api.FromCluster, nil), nil
}

// overrideName is as in "pinned-images-warn-x7k2p".
func overrideName(pattern string, mode api.Mode) string {
	const longest = 40
	notAlphanumeric := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	words := strings.FieldsFunc(pattern[:min(len(pattern), longest)], notAlphanumeric)
	return strings.Join(append(words, strings.ToLower(string(mode)), rand.String(5)), "-")
}
