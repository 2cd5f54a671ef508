package action

import (
	"crypto/rand"
	"strings"
)

// NewID returns a random identifier of 80 bits, such as "act_k3vq…".
func NewID(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:16])
}
