//go:build !linux

package bench

import "testing"

func evict(*testing.B, string) {}
