package admin

import (
	"time"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// OverrideView is an override, and what it does at present.
type OverrideView struct {
	Name   string           `json:"name"`
	Source api.Origin       `json:"origin"`
	Spec   api.OverrideSpec `json:"spec"`
	// State and Message are the reason and the message of its Ready condition.
	State   string `json:"state"`
	Message string `json:"message"`
	// Plugins are those that it is in force for.
	Plugins []string `json:"plugins,omitempty"`
}

// overrideViews are in the order of precedence. The eject may be nil.
func overrideViews(table *routing.Table, eject *EjectView) []OverrideView {
	ejectedBy := ""
	if eject != nil {
		ejectedBy = eject.By
	}
	var views []OverrideView
	for _, o := range table.Environment.Overrides.All() {
		state := o.State(table, ejectedBy, time.Now())
		views = append(views, OverrideView{
			Name: o.Name, Source: o.Source, Spec: o.Object.Spec,
			State: state.Reason, Message: state.Message, Plugins: state.Plugins,
		})
	}
	return views
}
