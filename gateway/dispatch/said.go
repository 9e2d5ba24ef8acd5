package dispatch

import (
	"fmt"
	"strings"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// These limits bound what a record keeps of one plugin's words.
const (
	maxMessage  = 4096
	maxWarnings = 64
	// maxWarningBytes is for all warnings together. The apiserver itself passes on 4,096 characters.
	maxWarningBytes = 8192
)

// recordWords puts a plugin's denial and warnings into a call's record, and says what is left out.
func (r *request) recordWords(record *decision.Call, denial string, warnings []string) {
	if r.admission.Secret() && !r.explaining() {
		if denial != "" || len(warnings) > 0 {
			record.Withheld = "The plugin's words are not kept, because they could quote the Secret or token. " +
				"Only the client got them."
		}
		return
	}
	var withheld []string
	if denial != "" {
		record.Message = review.Clip(denial, maxMessage)
	}
	if len(denial) > maxMessage {
		withheld = append(withheld, fmt.Sprintf("Only %d of the message's %d bytes are kept.", maxMessage, len(denial)))
	}
	room, whole := maxWarningBytes, 0
	for _, warning := range first(warnings, maxWarnings) {
		record.Warnings = append(record.Warnings, review.Clip(warning, room))
		if len(warning) > room {
			break
		}
		room -= len(warning)
		whole++
	}
	if whole < len(warnings) {
		withheld = append(withheld, fmt.Sprintf(
			"Only %d of %d warnings are kept whole: a record holds %d, in %d bytes.",
			whole, len(warnings), maxWarnings, maxWarningBytes))
	}
	record.Withheld = strings.Join(withheld, " ")
}
