// Package deploy holds what installs and watches usher in a cluster.
package deploy

import _ "embed"

// CRD is the CustomResourceDefinition of AdmissionPlugin, in YAML.
//
//go:embed helm/usher/crds/usher.internal_admissionplugins.yaml
var CRD []byte

// AdoptionCRD is the CustomResourceDefinition of Adoption, in YAML.
//
//go:embed helm/usher/crds/usher.internal_adoptions.yaml
var AdoptionCRD []byte

// OverrideCRD is the CustomResourceDefinition of PluginOverride, in YAML.
//
//go:embed helm/usher/crds/usher.internal_pluginoverrides.yaml
var OverrideCRD []byte
