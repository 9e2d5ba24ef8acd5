// Package api defines the AdmissionPlugin resource, with its defaults and
// validation. The type is the same in a file, over HTTP and in a cluster. It also
// defines Adoption and PluginOverride. The CRDs are generated from this package.
//
// +kubebuilder:object:generate=true
// +groupName=usher.internal
// +versionName=v1alpha1
package api

// The names under which the Kubernetes API knows the resource.
const (
	Group      = "usher.internal"
	Version    = "v1alpha1"
	APIVersion = Group + "/" + Version
	Kind       = "AdmissionPlugin"
	Resource   = "admissionplugins"
)

// The types of the conditions in a plugin's status.
const (
	// Ready says that the apiserver's entries route to the plugin.
	Ready = "Ready"
	// Healthy says that the plugin's calls succeed.
	Healthy = "Healthy"
)

// The reasons of a plugin's Ready condition in a cluster, besides ReasonInvalid, ReasonEjected and ReasonUnreachable.
const (
	// ReasonRouted says that the apiserver's entries route to this generation.
	ReasonRouted = "Routed"
	// ReasonPending says that its configuration could not be written.
	ReasonPending = "Pending"
	// ReasonOverridden says that a config file or an adopted webhook has its name.
	ReasonOverridden = "Overridden"
)
