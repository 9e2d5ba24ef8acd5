package examples

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// convertBackup moves one field: v1 has spec.keepDays, and v2 has spec.retention.days.
func convertBackup(backup *unstructured.Unstructured, desired string) error {
	paths := map[string][]string{
		"example.com/v1": {"spec", "keepDays"},
		"example.com/v2": {"spec", "retention", "days"},
	}
	from, to := paths[backup.GetAPIVersion()], paths[desired]
	if from == nil || to == nil {
		return fmt.Errorf("cannot convert a Backup from %s to %s", backup.GetAPIVersion(), desired)
	}
	days, found, err := unstructured.NestedInt64(backup.Object, from...)
	if err != nil || !found {
		return err
	}
	unstructured.RemoveNestedField(backup.Object, from[:2]...)
	return unstructured.SetNestedField(backup.Object, days, to...)
}
